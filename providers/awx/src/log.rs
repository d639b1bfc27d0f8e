//! The end of a job's output, without the secrets that a playbook may have printed.

use console::strip_ansi_codes;
use serde::Deserialize;

use crate::Result;
use crate::api::{Api, Page};
use crate::job::JobRef;

pub const HIDDEN: &str = "[hidden]";
const MOST_LINE_CHARS: usize = 300;
/// A line of a PEM key has 64 or 70.
const LONG_RUN: usize = 60;

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    stdout: String,
}

/// Of a workflow: that of its run that failed, or else of its latest. Events are read, since the whole may be gigabytes.
pub async fn tail(api: &Api, job: &JobRef, most_lines: usize) -> Result<Vec<String>> {
    let runs = job.playbook_runs(api).await?;
    let Some((run, _)) = runs.iter().find(|(_, status)| matches!(status.as_str(), "failed" | "error")).or(runs.last())
    else {
        return Ok(Vec::new());
    };
    let latest = [("order_by", "-counter"), ("page_size", "25")];
    let events: Page<Event> = api.get(&format!("{}/job_events", run.path()), &latest).await?;
    let lines = events.results.iter().flat_map(|event| event.stdout.lines().rev());
    let lines = lines
        .map(|line| api.redact(strip_ansi_codes(line).trim_end_matches('*').trim()))
        .filter(|line| !line.is_empty());
    let mut tail: Vec<_> = lines.take(most_lines).map(|line| format!("{line:.MOST_LINE_CHARS$}")).collect();
    tail.reverse();
    Ok(tail)
}

/// A poll does not have the user data, so what is secret in that is known by its shape: base64, keys and join tokens.
pub fn redact(text: &str) -> String {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let runs = text
        .split_inclusive(|c| !is_base64(c))
        .map(|part| part.split_at(part.trim_end_matches(|c| !is_base64(c)).len()));
    let mut redacted = String::new();
    for (run, separator) in runs {
        let is_token = redacted.ends_with('.')
            && run.len() == 16
            && run.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
        redacted.extend([if run.len() >= LONG_RUN || is_token { HIDDEN } else { run }, separator]);
    }
    redacted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_loses_its_colours_its_tokens_and_its_base64() {
        let line = format!(
            "\x1b[Kno more \x1b[0;31mfatal: é [r1]\x1b[0m token: abcdef.0123456789abcdef, data \"{}\"",
            "QUJD".repeat(20)
        );
        assert_eq!(redact(&strip_ansi_codes(&line)), "no more fatal: é [r1] token: abcdef.[hidden], data \"[hidden]\"");
    }
}
