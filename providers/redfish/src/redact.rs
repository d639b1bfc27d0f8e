//! Makes a BMC's own words fit to show. They quote what was sent to it, secrets included.

use machineops_provider_sdk::{ExposeSecret, SecretString};

const MAX_CHARS: usize = 400;
const HIDDEN: &str = "[hidden]";
/// A shorter part of a URL's path is a word such as `media`, not a token.
const MIN_TOKEN_BYTES: usize = 8;

#[derive(Default)]
pub struct Redactor {
    secrets: Vec<SecretString>,
}

impl Redactor {
    pub fn hide(&mut self, secret: &str) {
        if !secret.is_empty() {
            self.secrets.push(secret.into());
        }
    }

    /// Some BMCs quote only a part of the URL, such as its file name.
    pub fn hide_url(&mut self, url: &str) {
        self.hide(url);
        for part in url.split('/').skip(3).flat_map(|part| part.split(['.', '?', '=', '&'])) {
            if part.len() >= MIN_TOKEN_BYTES {
                self.hide(part);
            }
        }
    }

    /// One short line. Every URL and image name goes, since a slot may hold the image of another job.
    pub fn clean(&self, text: &str) -> String {
        let text =
            self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret.expose_secret(), HIDDEN));
        let words: Vec<_> = text
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty())
            .map(|word| if word.contains("://") || word.contains(".iso") { HIDDEN } else { word })
            .collect();
        let mut line = words.join(" ");
        if let Some((end, _)) = line.char_indices().nth(MAX_CHARS) {
            line.replace_range(end.., "...");
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_urls_go_however_they_are_quoted() {
        let mut redactor = Redactor::default();
        redactor.hide("two words");
        redactor.hide_url("http://media.test/m/0123456789abcdef/boot.iso");
        for (text, clean) in [
            ("'two words' is wrong", "'[hidden]' is wrong"),
            ("no share m%2F0123456789abcdef", "no share m%2F[hidden]"),
            ("busy with 'http://media.test/other'", "busy with [hidden]"),
            ("busy with\r\n\x1bfedcba98.iso", "busy with [hidden]"),
        ] {
            assert_eq!(redactor.clean(text), clean);
        }
    }

    #[test]
    fn a_secret_that_straddles_the_cut_leaves_nothing_behind() {
        let mut redactor = Redactor::default();
        redactor.hide("hunter2");
        let start = "é".repeat(MAX_CHARS - 4);
        assert_eq!(redactor.clean(&format!("{start}hunter2")), format!("{start}[hid..."));
    }
}
