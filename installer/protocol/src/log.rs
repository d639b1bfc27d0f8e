//! The installer's log, as far as it is kept. Every report carries all of that, so a lost or repeated one does no harm.

use serde::{Deserialize, Serialize};

const LINE_BYTES: usize = 1024;
const KEPT_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Log {
    /// How many earlier lines are no longer kept.
    pub dropped: u32,
    pub lines: Vec<String>,
}

impl Log {
    pub fn push(&mut self, line: &str) {
        self.lines.push(line[..line.floor_char_boundary(LINE_BYTES)].to_owned());
        // An empty line takes room too.
        while self.lines.iter().map(|line| line.len() + 32).sum::<usize>() > KEPT_BYTES {
            self.lines.remove(0);
            self.dropped = self.dropped.saturating_add(1);
        }
    }

    /// For a log that came from elsewhere.
    pub fn within_limits(&self) -> Self {
        let mut kept = Self { dropped: self.dropped, lines: Vec::new() };
        self.lines.iter().for_each(|line| kept.push(line));
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_lines_are_kept_and_the_others_counted() {
        let lines = (0..100).map(|number| format!("{number:02}{}", "€".repeat(1000))).collect();
        let kept = Log { dropped: 7, lines }.within_limits();
        assert_eq!((kept.dropped, kept.lines.len()), (92, 15));
        assert_eq!(kept.lines[14], format!("99{}", "€".repeat(340)));
    }
}
