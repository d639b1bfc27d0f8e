//! The one place to which a BMC's credentials may go.

use std::fmt;

use machineops_provider_sdk::{ProviderError, Trust, reason};
use url::Url;

use crate::Result;

pub const SERVICE_ROOT: &str = "/redfish/v1/";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin(Url);

impl Origin {
    pub fn parse(text: &str, trust: &Trust) -> Result<Self> {
        // The text is never quoted: it may hold a password.
        let invalid = |problem: &str| ProviderError::invalid(format!("spec.redfish.url {problem}"));
        let mut url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "https" | "http"))
            .ok_or_else(|| invalid("is not of the form https://HOST[:PORT]"))?;
        if has_user(&url) {
            return Err(invalid("holds a user or password: move them to the Secret"));
        }
        if !matches!(url.path().trim_end_matches('/'), "" | "/redfish/v1") || url.query().is_some() {
            return Err(invalid(
                "has a path or query: give only https://HOST[:PORT], and name a System in spec.redfish.system",
            ));
        }
        if url.scheme() == "http" && *trust != Trust::Insecure {
            return Err(invalid(
                "is plain http://, which exposes the password: use https://, or set spec.redfish.tls.insecure",
            ));
        }
        url.set_path("/");
        url.set_fragment(None);
        Ok(Self(url))
    }

    /// Every request's URL comes from here, so no link or redirect can lead a credential elsewhere.
    pub fn resolve(&self, link: &str) -> Result<Url> {
        let elsewhere = match self.0.join(link) {
            Ok(url) if url.origin() == self.0.origin() && !has_user(&url) => return Ok(url),
            Ok(url) => url.origin().ascii_serialization(),
            Err(_) => "an invalid address".to_owned(),
        };
        let message = format!(
            "BMC {self} points to {elsewhere:.100}, which is not followed: if that is the same BMC, put it in spec.redfish.url"
        );
        Err(ProviderError::give_up(reason::BAD_REPLY, message))
    }

    pub fn has_dns_name(&self) -> bool {
        self.0.domain().is_some()
    }

    /// The path alone. Behind NAT, a BMC names its sessions by an address that is not the one we use.
    pub fn path_of(&self, link: &str) -> Option<String> {
        self.0.join(link).ok().map(|url| url.path().to_owned())
    }
}

fn has_user(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Origin> {
        Origin::parse(text, &Trust::SystemRoots)
    }

    #[test]
    fn spellings_of_one_address_are_one_origin() {
        for text in ["https://BMC.test/", "https://bmc.test:443", "https://bmc.test/redfish/v1/"] {
            assert_eq!(parse(text).unwrap().to_string(), "https://bmc.test");
        }
    }

    #[test]
    fn a_bad_url_is_refused_with_its_fix_and_is_not_quoted() {
        for (text, fix) in [
            ("bmc.test", "https://HOST"),
            ("ipmi://bmc.test", "https://HOST"),
            ("https://root:hunter2@bmc.test", "Secret"),
            ("https://bmc.test/redfish/v1/Systems/1", "spec.redfish.system"),
            ("http://bmc.test", "spec.redfish.tls.insecure"),
        ] {
            let message = parse(text).unwrap_err().message;
            assert!(message.contains(fix) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn links_resolve_only_within_the_origin() {
        let origin = parse("https://bmc.test").unwrap();
        for link in ["/a", "https://bmc.test:443/a"] {
            assert_eq!(origin.resolve(link).unwrap().as_str(), "https://bmc.test/a");
        }
        for link in [
            "//other.test/a",
            "\\\\other.test/a",
            "http://bmc.test/a",
            "https://bmc.test:8080/a",
            "https://user@bmc.test/a",
        ] {
            assert_eq!(origin.resolve(link).unwrap_err().reason, reason::BAD_REPLY, "{link}");
        }
    }
}
