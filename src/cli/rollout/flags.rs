//! The flags that make an operation a rollout.

use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::jiff::Timestamp;
use machineops_crds::{Amount, Day, MachineOperationSpec, Rollout, Window};

use crate::cli::flags;
use crate::disruption::window;
use crate::names::is_label_value;

#[derive(Args)]
#[group(id = "rollout")]
#[command(next_help_heading = "Rollout")]
pub struct Arguments {
    /// Every Machine with these labels
    #[arg(short = 'l', long, value_parser = selector)]
    selector: Option<LabelSelector>,
    /// How many to work on at once: a number or a percentage [default: 1]
    #[arg(long, value_name = "AMOUNT", requires = "selector", value_parser = amount)]
    max_unavailable: Option<Amount>,
    /// With more failures than this, start no more [default: 0]
    #[arg(long, value_name = "COUNT", requires = "selector", value_parser = clap::value_parser!(i32).range(0..1_000_000))]
    max_failures: Option<i32>,
    /// So many go first, and the others only if they all succeed
    #[arg(long, value_name = "COUNT", requires = "selector", value_parser = clap::value_parser!(i32).range(0..1_000_000))]
    canary: Option<i32>,
    /// Work on one value of this label at a time, such as machineops.dev/rack
    #[arg(long, value_name = "LABEL", requires = "selector")]
    topology_key: Option<String>,
    /// Start work only then, such as "Sat,Sun 22:00-06:00 Europe/Berlin". The days may be left out
    #[arg(long, requires = "selector", value_parser = window)]
    window: Option<Window>,
    /// Only the Machines of this tenant [default: the one that they all have]
    #[arg(long, requires = "selector")]
    tenant: Option<String>,
}

impl Arguments {
    pub fn is_given(&self) -> bool {
        self.selector.is_some()
    }

    pub(super) fn apply(self, asked: MachineOperationSpec) -> MachineOperationSpec {
        let Self { selector, max_unavailable, max_failures, canary, topology_key, window, tenant } = self;
        let rollout = Rollout { max_unavailable, max_failures, canary, topology_key, maintenance_window: window };
        MachineOperationSpec { machine_selector: selector, rollout: Some(rollout), tenant, ..asked }
    }
}

fn amount(text: &str) -> Result<Amount, String> {
    match text.trim().strip_suffix('%').map(|share| share.trim().parse()) {
        Some(Ok(share @ 1..=100)) => Ok(Amount::percent(share)),
        None if let Ok(count @ 1..1_000_000) = text.trim().parse() => Ok(Amount::Count(count)),
        _ => Err("give a whole number from 1 up, or a percentage such as 10%".to_owned()),
    }
}

fn window(text: &str) -> Result<Window, String> {
    let form = || "give [DAYS] START-END ZONE, such as \"Sat,Sun 22:00-06:00 Europe/Berlin\"".to_owned();
    let words: Vec<_> = text.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let [days @ .., hours, zone] = &words[..] else { return Err(form()) };
    let (start, end) = hours.split_once('-').ok_or_else(form)?;
    let day = |word: &str| {
        let found = Day::ALL.iter().position(|day| format!("{day:?}").eq_ignore_ascii_case(word));
        found.ok_or_else(|| {
            format!("{word:?} is no day: use Mon, Tue, Wed, Thu, Fri, Sat and Sun, or a span such as Mon-Fri")
        })
    };
    let mut wanted = [false; 7];
    for (first, last) in days.iter().map(|word| word.split_once('-').unwrap_or((word, word))) {
        let (first, last) = (day(first)?, day(last)?);
        (first..=first + (last + 7 - first) % 7).for_each(|it| wanted[it % 7] = true);
    }
    let days = Day::ALL.into_iter().zip(wanted).filter_map(|(day, is_wanted)| is_wanted.then_some(day)).collect();
    let given = Window { days, start: start.to_owned(), end: end.to_owned(), time_zone: (*zone).to_owned() };
    window::next_opening(&given, Timestamp::now()).map(|_| given)
}

/// As kubectl takes it. An operation stores it in its parts.
fn selector(text: &str) -> Result<LabelSelector, String> {
    let (text, mut is_in_set) = (flags::selector(text)?, false);
    let terms = text.split(|c| {
        is_in_set = (is_in_set || c == '(') && c != ')';
        c == ',' && !is_in_set
    });
    let match_expressions = Some(terms.map(|it| term(it.trim())).collect::<Result<_, _>>()?);
    Ok(LabelSelector { match_expressions, match_labels: None })
}

fn term(text: &str) -> Result<LabelSelectorRequirement, String> {
    let set = text.strip_suffix(')').and_then(|it| it.split_once('('));
    let set = set.and_then(|(head, values)| Some((head.trim_end().rsplit_once(' ')?, values)));
    let (key, operator, values) = match (set, text.split_once('=')) {
        (Some(((key, "in"), values)), _) => (key, "In", Some(values)),
        (Some(((key, "notin"), values)), _) => (key, "NotIn", Some(values)),
        (_, Some((key, value))) if let Some(key) = key.strip_suffix('!') => (key, "NotIn", Some(value)),
        (_, Some((key, value))) => (key, "In", Some(value.strip_prefix('=').unwrap_or(value))),
        (_, None) => text.strip_prefix('!').map_or((text, "Exists", None), |key| (key, "DoesNotExist", None)),
    };
    let (key, values) =
        (key.trim(), values.map(|all| all.split(',').map(|it| it.trim().to_owned()).collect::<Vec<_>>()));
    let is_key = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if !is_key || !values.iter().flatten().all(|value| value.is_empty() || is_label_value(value)) {
        return Err(format!("{text:?} is not KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) or KEY notin (A,B)"));
    }
    Ok(LabelSelectorRequirement { key: key.to_owned(), operator: operator.to_owned(), values })
}

#[cfg(test)]
mod tests {
    use kube::core::Selector;

    use super::*;

    #[test]
    fn a_selector_is_read_as_kubectl_reads_it() {
        let read = |text| selector(text).map(|it| Selector::try_from(it).unwrap().to_string());
        let want = "a in (1),b notin (2),c in (3),d,!e,x.y/f in (4,5),g notin (6)";
        assert_eq!(read(" a = 1, b!=2,c==3,d,!e,x.y/f in (4, 5),g notin(6)").as_deref(), Ok(want));
        for wrong in ["", " ", "a=1,", "a in (1", "a b", "a>1", "=1", "a=1 b=2", "a IN (1)"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_window_is_read_with_lists_and_spans_of_days() {
        let days = |text| window(text).map(|it| it.days);
        assert_eq!(days("sat-MON, wed  22:00-6:00 UTC"), Ok(vec![Day::Mon, Day::Wed, Day::Sat, Day::Sun]));
        assert_eq!(days("22:00-06:00 Europe/Berlin"), Ok(Vec::new()));
        for (wrong, want) in
            [("22:00-06:00", "START-END ZONE"), ("25:00-06:00 UTC", "no time of day"), ("Sa 1:00-2:00 UTC", "no day")]
        {
            assert!(days(wrong).unwrap_err().contains(want), "{wrong}");
        }
    }
}
