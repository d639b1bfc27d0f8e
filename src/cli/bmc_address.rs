//! A BMC's address as people and other tools write it.

use std::net::Ipv6Addr;

use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BmcAddress {
    /// With no path.
    pub url: String,
    pub system: Option<String>,
}

/// The error never quotes the text, which may hold a password.
pub fn parse(text: &str) -> Result<BmcAddress, String> {
    const FORM: &str = "is not an address: write it as 192.0.2.7, bmc.example.com or https://192.0.2.7:8443";
    let text = text.trim();
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let scheme = transport(&scheme.to_lowercase())?;
    if rest.contains('@') {
        return Err("holds a user name or password: take those out of the address".to_owned());
    }
    let rest = if rest.parse::<Ipv6Addr>().is_ok() { format!("[{rest}]") } else { rest.to_owned() };
    let is_plain = rest.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/[]".contains(c));
    let url =
        Url::parse(&format!("{scheme}://{rest}")).ok().filter(|_| is_plain && !rest.starts_with('/')).ok_or(FORM)?;
    // A URL reads 10.0.0.010 as 10.0.0.8, and 10.7 as 10.0.0.7. Either could be another server.
    if matches!(url.host(), Some(url::Host::Ipv4(ip)) if rest.split([':', '/']).next() != Some(&ip.to_string())) {
        return Err("is not a plain IPv4 address: write four numbers with no leading zeros".to_owned());
    }
    let parts: Vec<_> = url.path().split('/').filter(|part| !part.is_empty()).collect();
    let is_start = parts.iter().zip(["redfish", "v1", "systems"]).all(|(part, want)| part.eq_ignore_ascii_case(want));
    if !is_start || parts.len() > 4 {
        return Err("has a path: leave it out, or give /redfish/v1/Systems/ID".to_owned());
    }
    Ok(BmcAddress { url: url.origin().ascii_serialization(), system: parts.get(3).map(|id| (*id).to_owned()) })
}

/// Metal3 names a driver there, as in `idrac-virtualmedia+http`.
fn transport(scheme: &str) -> Result<&'static str, String> {
    let (driver, transport) = scheme.split_once('+').unwrap_or((scheme, scheme));
    let is_redfish =
        ["http", "https"].contains(&driver) || driver.contains("redfish") || driver.ends_with("-virtualmedia");
    match is_redfish {
        true => Ok(if transport == "http" { "http" } else { "https" }),
        false => Err("is not for Redfish: give the BMC's https:// address".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_address() {
        let cases = [
            (" 192.0.2.7 ", "https://192.0.2.7", None),
            ("HTTPS://BMC.Example.com:443/", "https://bmc.example.com", None),
            ("192.0.2.7:8443/redfish/v1/", "https://192.0.2.7:8443", None),
            ("2001:DB8::7", "https://[2001:db8::7]", None),
            (
                "idrac-virtualmedia://192.0.2.7/redfish/v1/Systems/System.Embedded.1",
                "https://192.0.2.7",
                Some("System.Embedded.1"),
            ),
            ("redfish+http://[2001:db8::7]:8000/redfish/v1/Systems/1", "http://[2001:db8::7]:8000", Some("1")),
        ];
        for (text, url, system) in cases {
            assert_eq!(parse(text), Ok(BmcAddress { url: url.into(), system: system.map(Into::into) }), "{text}");
        }
    }

    #[test]
    fn what_could_lead_elsewhere_is_refused() {
        let cases = [
            ("192.0.2.010", "leading zeros"),
            ("192.2", "four numbers"),
            ("3221225991", "four numbers"),
            ("192.0.2.300", "not an address"),
            ("192.0.2.7 192.0.2.8", "not an address"),
            ("192.0.2.7/24", "has a path"),
            ("https://root:hunter2@192.0.2.7", "password"),
            ("ipmi://192.0.2.7", "Redfish"),
            ("", "not an address"),
        ];
        for (text, word) in cases {
            let error = parse(text).unwrap_err();
            assert!(error.contains(word) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
