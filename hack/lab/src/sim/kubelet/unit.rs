//! Reads the kubelet's command line from a systemd drop-in, as systemd.service(5) describes it.

use std::str::Chars;

use anyhow::{Context, bail, ensure};

/// The words of the one `ExecStart` that replaces the stock unit's.
pub(super) fn exec_start(drop_in: &str) -> anyhow::Result<Vec<String>> {
    let (mut section, mut is_reset, mut commands) = ("", false, Vec::new());
    let joined = drop_in.replace("\\\n", " ");
    for line in joined.lines().map(str::trim) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if line.starts_with('[') {
            section = line;
            continue;
        }
        match line.split_once('=').with_context(|| format!("{line:?} is not a setting"))? {
            ("ExecStart", "") if section == "[Service]" => (is_reset, commands) = (true, Vec::new()),
            ("ExecStart", command) if section == "[Service]" => commands.push(command),
            _ => {}
        }
    }
    match commands[..] {
        [command] if is_reset => split(command),
        _ => bail!("[Service] needs an empty ExecStart=, then exactly one more"),
    }
}

fn split(command: &str) -> anyhow::Result<Vec<String>> {
    let (mut words, mut rest) = (Vec::new(), command.trim_start());
    while !rest.is_empty() {
        let is_quoted = rest.starts_with('"');
        let mut chars = rest[usize::from(is_quoted)..].chars();
        words.push(word(&mut chars, is_quoted)?);
        rest = chars.as_str();
        ensure!(!is_quoted || rest.is_empty() || rest.starts_with(' '), "text follows a closing quote");
        rest = rest.trim_start();
    }
    Ok(words)
}

fn word(chars: &mut Chars, is_quoted: bool) -> anyhow::Result<String> {
    let mut word = String::new();
    loop {
        match chars.next() {
            Some('"') if is_quoted => return Ok(word),
            None if is_quoted => bail!("a quote is not closed"),
            None | Some(' ') if !is_quoted => return Ok(word),
            Some('\\') => word.push(unescape(chars)?),
            Some(sign @ ('%' | '$')) => {
                ensure!(chars.next() == Some(sign), "systemd expands a {sign} that is not doubled");
                word.push(sign);
            }
            other => word.extend(other),
        }
    }
}

fn unescape(chars: &mut Chars) -> anyhow::Result<char> {
    let digits = match chars.next() {
        Some(literal @ ('\\' | '"' | '\'')) => return Ok(literal),
        Some('n') => return Ok('\n'),
        Some('r') => return Ok('\r'),
        Some('t') => return Ok('\t'),
        Some('x') => 2,
        Some('u') => 4,
        Some('U') => 8,
        other => bail!("unknown escape {other:?}"),
    };
    let hex: String = chars.take(digits).collect();
    let code = u32::from_str_radix(&hex, 16).ok().and_then(char::from_u32);
    code.with_context(|| format!("{hex:?} is not a character's code"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes_are_undone() {
        let drop_in = "[Service]\nExecStart=\nExecStart=kubelet \"--a=b c\" \\\n \"\\\"%%$$\\x41\"";
        assert_eq!(exec_start(drop_in).unwrap(), ["kubelet", "--a=b c", "\"%$A"]);
    }

    #[test]
    fn what_systemd_would_refuse_or_change_is_refused() {
        for drop_in in [
            "[Service]\nExecStart=kubelet",
            "[Unit]\nExecStart=\nExecStart=kubelet",
            "[Service]\nExecStart=\nExecStart=kubelet\nExecStart=reboot",
            "[Service]\nExecStart=\nExecStart=kubelet \"a\nb\"",
            "[Service]\nExecStart=\nExecStart=kubelet \"%h\"",
            "[Service]\nExecStart=\nExecStart=kubelet \"${HOME}\"",
            "[Service]\nExecStart=\nExecStart=kubelet \"a\"b\"",
        ] {
            assert!(exec_start(drop_in).is_err(), "{drop_in}");
        }
    }
}
