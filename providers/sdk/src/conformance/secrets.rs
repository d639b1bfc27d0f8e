//! Looks for secrets in all that a provider has said.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

/// A shorter one could turn up by chance.
const SHORTEST: usize = 8;

#[derive(Default)]
pub struct Secrets {
    /// What each is, and each way in which it could be written.
    known: BTreeSet<(String, String)>,
    said: BTreeSet<(String, String)>,
}

impl Secrets {
    pub fn is_too_short(secret: &str) -> bool {
        secret.lines().all(|line| line.trim().len() < SHORTEST)
    }

    pub fn add(&mut self, name: &str, secret: &str) {
        for line in secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST) {
            // Inside a longer text, it starts at any of three places in a group of base64.
            let encoded = (0..3).map(|skip| {
                let bytes = &line.as_bytes()[skip..];
                BASE64_STANDARD_NO_PAD.encode(&bytes[..bytes.len() / 3 * 3])
            });
            let hex = line.bytes().map(|byte| format!("{byte:02x}")).collect();
            // A reply is searched in its debug form, and a checkpoint in it may be JSON.
            let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"");
            let plain = [hex, quoted(&quoted(line)), quoted(line), line.to_owned()];
            self.known.extend(encoded.chain(plain).map(|form| (name.to_owned(), form)));
        }
    }

    pub fn hear(&mut self, place: String, text: String) {
        self.said.insert((place, text));
    }

    pub fn leaks(&self) -> BTreeSet<String> {
        let pairs = self.said.iter().flat_map(|said| self.known.iter().map(move |known| (said, known)));
        let found = pairs.filter(|((_, text), (_, form))| text.contains(form));
        found.map(|((place, _), (name, _))| format!("{place} holds {name}")).collect()
    }

    pub fn hide(&self, text: &str) -> String {
        self.known.iter().fold(text.to_owned(), |text, (_, form)| text.replace(form, "[hidden]"))
    }
}
