//! The goals, and the table that compares the medians with them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

type Runs = BTreeMap<&'static str, Vec<f64>>;

/// A title, our figure, the one that it is divided by, and the most that the result may be.
type Goal = (&'static str, &'static str, Option<&'static str>, Option<f64>);

#[rustfmt::skip]
const GOALS: &[Goal] = &[
    ("Power on 100: seconds beyond the BMC's, against Ironic", "power.seconds", Some("ironic.power.seconds"), Some(1.0 / 5.0)),
    ("The same: CPU seconds", "power.cpu", Some("ironic.power.cpu"), Some(1.0 / 20.0)),
    ("The same, with etcd and the API server", "power.cpu.all", Some("ironic.power.cpu"), Some(1.0 / 3.0)),
    ("The same: Redfish requests", "power.requests", Some("ironic.power.requests"), Some(1.0)),
    ("100 idle: MiB, against Ironic", "idle.memory", Some("ironic.idle.memory"), Some(1.0 / 8.0)),
    ("The same: CPU seconds a minute", "idle.cpu", Some("ironic.idle.cpu"), Some(1.0 / 50.0)),
    ("The same: MiB of etcd and the API server", "idle.memory.store", None, None),
    ("The same: their CPU seconds a minute", "idle.cpu.store", None, None),
    ("10,000 idle: MiB, against Ironic with 100", "10000.memory", Some("ironic.idle.memory"), Some(1.0)),
    ("The same: API writes a minute", "10000.writes", None, Some(0.0)),
    ("The same: CPU seconds a minute", "10000.cpu", None, None),
    ("The same: MiB of etcd and the API server", "10000.memory.store", None, None),
    ("The same: their CPU seconds a minute", "10000.cpu.store", None, None),
    ("CPU ms for a power-on, with 10,000 against 1,000", "10000.cpu.operation", Some("1000.cpu.operation"), Some(1.3)),
    ("KiB for a Host, with 10,000 against 1,000", "10000.memory.host", Some("1000.memory.host"), Some(1.3)),
    ("KiB for a Host whose BMC sends events, with 1,000", "streams.memory.host", None, None),
    ("API writes for a power operation", "power.writes", None, Some(6.0)),
    ("API writes for a replace", "replace.writes", None, Some(30.0)),
    ("A replace: our seconds, against all", "replace.seconds.ours", Some("replace.seconds"), Some(0.01)),
    ("500 allocations: claims that do not pair up", "claims.wrong", None, Some(0.0)),
    ("The same: tries for each", "claims.attempts", None, Some(1.5)),
    ("Seconds to power on 100 while 1,000 hang, against before", "hang.seconds", Some("hang.seconds.well"), Some(1.2)),
    ("200 boot images at once: more MiB", "media.memory", None, Some(50.0)),
    ("The same: bytes written to files", "media.written", None, Some(0.0)),
    ("A 4 GiB image: seconds, against the pipeline", "image.seconds", Some("pipeline.seconds"), Some(1.2)),
    ("The same: MiB, with the lab that it runs in", "image.memory", None, Some(100.0)),
    ("Soak: failed power operations and checks, against all", "soak.failures", Some("soak.operations"), Some(0.1)),
    ("The same: disk writes, against those asked for", "soak.writes", Some("soak.writes.asked"), Some(1.0)),
    ("The same: allocations with a failed command, against all", "soak.setbacks", Some("soak.allocations"), Some(0.5)),
    ("The same: faults", "soak.faults", None, None),
    ("The same: MiB in the last third, against the second", "soak.memory", Some("soak.memory.before"), Some(1.05)),
    ("The same: objects that are stuck", "soak.stuck", None, Some(0.0)),
    ("The same: BMCs with media left, or a complaint", "soak.untidy", None, Some(0.0)),
    ("The same: tasks left over", "soak.tasks", None, Some(0.0)),
    ("The same: sockets left over", "soak.sockets", None, Some(0.0)),
    ("The same: sessions left over", "soak.sessions", None, Some(0.0)),
];

#[derive(Serialize)]
struct Row {
    title: &'static str,
    ours: f64,
    against: Option<f64>,
    ratio: Option<f64>,
    most: Option<f64>,
    /// Absent if it has no goal, or the case that it is compared with was not run.
    holds: Option<bool>,
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn rows(runs: &Runs) -> impl Iterator<Item = Row> {
    GOALS.iter().filter_map(|&(title, ours, other, most)| {
        let (ours, against) = (median(runs.get(ours)?), other.and_then(|other| runs.get(other)).map(|it| median(it)));
        let ratio = against.map(|against| ours / against);
        let judged = if other.is_some() { ratio } else { Some(ours) };
        Some(Row { title, ours, against, ratio, most, holds: judged.zip(most).map(|(judged, most)| judged <= most) })
    })
}

pub fn json(runs: &Runs) -> Value {
    json!({"rows": rows(runs).collect::<Vec<_>>(), "runs": runs})
}

/// In Markdown.
pub fn table(runs: &Runs) -> String {
    let line = |[title, ours, against, ratio, most, holds]: [&str; 6]| {
        format!("| {title:56} | {ours:>7} | {against:>7} | {ratio:>6} | {most:>7} | {holds:5} |")
    };
    let head = [line(["Case", "Ours", "Against", "Ratio", "At most", "Holds"]), line(["---"; 6])];
    let body = rows(runs).map(|row| {
        let [ours, against, ratio, most] =
            [Some(row.ours), row.against, row.ratio, row.most].map(|it| it.map(spell).unwrap_or_default());
        line([
            row.title,
            &ours,
            &against,
            &ratio,
            &most,
            row.holds.map_or("", |holds| if holds { "yes" } else { "no" }),
        ])
    });
    head.into_iter().chain(body).collect::<Vec<_>>().join("\n")
}

fn spell(number: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|least| number.fract() != 0.0 && number.abs() < **least).count();
    format!("{number:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_judged_by_its_medians_and_only_if_both_sides_were_measured() {
        let runs = Runs::from([
            ("power.seconds", vec![9.0, 1.0, 2.0]),
            ("ironic.power.seconds", vec![8.0, 12.0]),
            ("idle.memory", vec![0.1]),
            ("power.writes", vec![7.0]),
        ]);
        let judged: Vec<_> = rows(&runs).map(|row| (row.ratio, row.holds)).collect();
        assert_eq!(judged, [(Some(0.2), Some(true)), (None, None), (None, Some(false))]);
    }
}
