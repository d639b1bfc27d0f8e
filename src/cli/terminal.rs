//! Talking to the person.

use std::io::{IsTerminal, Write};

use anyhow::{Result, ensure};
use console::{StyledObject, Term, style};
use machineops_crds::{Finding, Verdict};

use super::output;

/// Messages quote BMCs and users. Their control characters must not reach the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Where words for people go.
pub fn screen() -> Term {
    if output::is_for_programs() { Term::stderr() } else { Term::stdout() }
}

pub fn say(line: impl AsRef<str>) {
    say_styled(&printable(line.as_ref()));
}

/// For a line whose parts are printable already. A closed pipe, as under `| head`, is no reason to fail.
pub fn say_styled(line: &str) {
    let _ = screen().write_line(line);
}

pub fn warn(line: impl AsRef<str>) {
    complain(format!("Warning: {}", line.as_ref()));
}

pub fn complain(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line.as_ref()));
}

/// A terminal's columns. Without one, a line is never broken.
pub fn width() -> usize {
    screen().size_checked().map_or(usize::MAX, |(_, columns)| columns.into())
}

/// `text` in a column of its own after `head`, which is printable already. Words stay whole, to be copied.
pub fn say_beside(head: &str, text: &str) {
    let indent = console::measure_text_width(head);
    for (number, line) in textwrap::wrap(&printable(text), whole_words(indent)).iter().enumerate() {
        say_styled(&if number == 0 { format!("{head}{line}") } else { format!("{:indent$}{line}", "") });
    }
}

/// For a line that holds no command, which a break would spoil.
pub fn say_wrapped(text: impl AsRef<str>) {
    say_beside("", text.as_ref());
}

fn whole_words(indent: usize) -> textwrap::Options<'static> {
    textwrap::Options::new(width().saturating_sub(indent).max(20))
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
}

/// A label with a line for each of its values. With none, nothing.
pub fn say_field(label: &str, values: impl IntoIterator<Item = impl AsRef<str>>) {
    for (number, value) in values.into_iter().enumerate() {
        say_beside(&format!("{:<12}", style(if number == 0 { label } else { "" }).bold()), value.as_ref());
    }
}

pub fn say_findings(findings: &[Finding]) {
    let width = findings.iter().map(|finding| finding.topic.chars().count()).max().unwrap_or_default();
    for Finding { topic, verdict, message } in findings {
        say_beside(&format!("  {:<7}  {:<width$}  ", coloured(*verdict), printable(topic)), message);
    }
}

fn coloured(verdict: Verdict) -> StyledObject<&'static str> {
    match verdict {
        Verdict::Works => style("Works").green(),
        Verdict::Warning => style("Warning").yellow(),
        Verdict::Broken => style("Broken").red(),
    }
}

/// The first few of many names.
pub fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 8;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

pub fn describe_error(error: &anyhow::Error) -> String {
    let cause = match error.chain().find_map(|cause| cause.downcast_ref::<kube::Error>()) {
        Some(kube::Error::Api(status))
            if status.code == 404 && status.details.as_ref().is_none_or(|it| it.name.is_empty()) =>
        {
            "this cluster has no machineops CRDs: run `machineops crds | kubectl apply --server-side -f -`".to_owned()
        }
        Some(kube::Error::Api(status)) => status.message.clone(),
        Some(_) => format!("cannot reach the cluster: {}", error.root_cause()),
        None => format!("{error:#}"),
    };
    printable(&cause)
}

/// Makes the person type the name, unless they gave `--force`.
pub fn confirm(force: bool, name: &str, consequence: &str) -> Result<()> {
    if force {
        return Ok(());
    }
    ensure!(std::io::stdin().is_terminal(), "{consequence}. There is no terminal to ask on: add --force to go ahead");
    let question = textwrap::fill(&format!("{}.", printable(consequence)), whole_words(0));
    eprint!("{question}\nType {} to go ahead: ", printable(name));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(answer.trim().eq_ignore_ascii_case(name.trim()), "that is not {name}. Nothing was done");
    Ok(())
}
