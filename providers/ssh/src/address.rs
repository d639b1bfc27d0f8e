//! The host and port in `spec.ssh.host`.

use std::net::{IpAddr, SocketAddr};

use machineops_provider_sdk::ProviderError;

use crate::Result;

const DEFAULT_PORT: u16 = 22;

pub fn parse(text: &str) -> Result<(String, u16)> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    if let Ok(address) = text.parse().or(bare.parse().map(|ip: IpAddr| SocketAddr::new(ip, DEFAULT_PORT))) {
        return Ok((address.ip().to_string(), address.port()));
    }
    let (name, port) = text.split_once(':').map_or((text, Ok(DEFAULT_PORT)), |(name, port)| (name, port.parse()));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    port.ok().filter(|_| is_name).map(|port| (name.to_lowercase(), port)).ok_or_else(|| {
        let message = format!(
            "{text:.100?} is no SSH address: write a name or an address, with an optional port, as in \
             [2001:db8::7]:2222. The user goes in username"
        );
        ProviderError::invalid(message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_read_and_a_url_or_a_user_is_refused() {
        for (text, host, port) in [
            (" Node-1.example.com ", "node-1.example.com", 22),
            ("node:2222", "node", 2222),
            ("192.0.2.7:2222", "192.0.2.7", 2222),
            ("2001:DB8::7", "2001:db8::7", 22),
            ("[2001:db8::7]", "2001:db8::7", 22),
            ("[2001:db8::7]:2222", "2001:db8::7", 2222),
        ] {
            assert_eq!(parse(text), Ok((host.into(), port)));
        }
        for text in ["", "root@node", "ssh://node", "node:ssh", "node:70000", "node -p 22"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
