//! Talking to the person.

use std::io::{IsTerminal, Write};

use anyhow::{Result, ensure};

/// Messages quote BMCs and users. Their control characters must not reach the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// A closed pipe, as under `| head`, is no reason to fail.
pub fn say(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", printable(line.as_ref()));
}

pub fn describe_error(error: &anyhow::Error) -> String {
    let cause = match error.chain().find_map(|cause| cause.downcast_ref::<kube::Error>()) {
        Some(kube::Error::Api(status))
            if status.code == 404 && status.details.as_ref().is_none_or(|it| it.name.is_empty()) =>
        {
            "this cluster has no machineops CRDs: run `machineops crds | kubectl apply -f -`".to_owned()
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
    eprint!("{}.\nType {} to go ahead: ", printable(consequence), printable(name));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(answer.trim().eq_ignore_ascii_case(name.trim()), "that is not {name}. Nothing was done");
    Ok(())
}
