//! Private keys from Secrets, host keys from pins, and the keys of a system that is yet to be installed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use machineops_provider_sdk::{Access, ExposeSecret, ProviderError, SshServer, reason};
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{Error, PrivateKey, PublicKey, decode_secret_key};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Result, lock};

const PASSPHRASE: &str = "passphrase";
const MAX_KEY_BYTES: usize = 32 * 1024;
const MOST_KEPT: usize = 256;

/// Unlocking a key is slow on purpose, and many Hosts share one.
#[derive(Default)]
pub struct Keys(Mutex<HashMap<[u8; 32], Arc<PrivateKey>>>);

impl Keys {
    pub async fn of(&self, server: &SshServer) -> Result<Arc<PrivateKey>> {
        let (credentials, name) = (&server.credentials, &server.key_name);
        let invalid = |problem: &str| {
            ProviderError::give_up(reason::AUTH_INVALID, format!("the key {name} of {} {problem}", credentials.source))
        };
        let text = credentials.require(name)?.expose_secret().trim_start_matches('\u{feff}').trim().to_owned();
        if text.len() > MAX_KEY_BYTES {
            return Err(invalid("is over 32 KiB: give one private key"));
        }
        // `--from-file` keeps the file's last line break.
        let passphrase = credentials.values.get(PASSPHRASE).map(|it| it.expose_secret().trim_end_matches(['\r', '\n']));
        let passphrase = passphrase.filter(|it| !it.is_empty()).map(str::to_owned);
        let digest = Sha256::digest(json!([text, passphrase]).to_string()).into();
        if let Some(known) = lock(&self.0).get(&digest) {
            return Ok(known.clone());
        }
        let (is_public, has_passphrase) = (PublicKey::from_openssh(&text).is_ok(), passphrase.is_some());
        let decoded = tokio::task::spawn_blocking(move || decode_secret_key(&text, passphrase.as_deref())).await;
        let key = Arc::new(match decoded {
            Ok(Ok(key)) => key,
            _ if is_public => return Err(invalid("is a public key: give the private one")),
            Ok(Err(Error::KeyIsEncrypted)) => return Err(invalid("is locked: add the key passphrase to the Secret")),
            _ if has_passphrase => return Err(invalid("cannot be unlocked: correct the key, or its passphrase")),
            _ => {
                return Err(invalid(
                    "cannot be read: give an ed25519, ECDSA or RSA private key, as ssh-keygen saves it",
                ));
            }
        });
        let mut kept = lock(&self.0);
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        Ok(kept.entry(digest).or_insert(key).clone())
    }
}

/// Also takes a line of `known_hosts` or of `ssh-keyscan`, which starts with the host.
pub fn host_key(text: &str) -> Result<PublicKey> {
    let words: Vec<_> = text.split_whitespace().collect();
    let mut keys = words.windows(2).filter_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok());
    keys.next().ok_or_else(|| {
        let message = "hostKey is no OpenSSH public key: give a line such as that in /etc/ssh/ssh_host_ed25519_key.pub";
        ProviderError::invalid(message)
    })
}

/// With no comment.
pub fn line(key: &PublicKey) -> String {
    PublicKey::from(key.key_data().clone()).to_openssh().unwrap_or_default()
}

pub fn access(server: &SshServer, login: &PrivateKey, seed: &[u8; 32]) -> Result<Access> {
    let host_key = PrivateKey::from(Ed25519Keypair::from_seed(seed));
    let private = host_key.to_openssh(LineEnding::LF);
    let private = private.map_err(|error| ProviderError::give_up(reason::UNSUPPORTED, error.to_string()))?;
    let (public, (_, port)) = (line(host_key.public_key()), crate::address::parse(&server.address)?);
    let mut user = json!({"name": server.username, "ssh_authorized_keys": [line(login.public_key())]});
    let mut config = json!({"ssh_keys": {"ed25519_private": *private, "ed25519_public": public}});
    let mut files = Vec::new();
    if server.username == "root" {
        config["disable_root"] = false.into();
    } else {
        // Ubuntu has a group named admin, and useradd fails where it would have to make one of that name.
        user["primary_group"] = "users".into();
        user["sudo"] = "ALL=(ALL) NOPASSWD:ALL".into();
        // Debian's sudo looks the new host name up, and stalls for longer than we wait while DNS is down.
        files.push(
            json!({"path": "/etc/sudoers.d/20-machineops", "permissions": "0440", "content": "Defaults !fqdn\n"}),
        );
    }
    // Behind port forwarding the server's own port is 22, so that stays open too.
    if port != 22 {
        let content = format!("Port 22\nPort {port}\n");
        files.push(json!({"path": "/etc/ssh/sshd_config.d/20-machineops.conf", "content": content}));
    }
    if !files.is_empty() {
        config["write_files"] = files.into();
    }
    config["users"] = json!(["default", user]);
    config["runcmd"] = json!(["systemctl enable --now --no-block ssh || systemctl enable --now --no-block sshd"]);
    Ok(Access::new(config.to_string().into(), public))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_key_is_read_from_each_file_that_holds_one() {
        let key = line(PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32])).public_key());
        for text in [format!("{key} root@node\r\n"), format!("# node:22 SSH-2.0\n[node]:22 {key}\n"), format!(" {key}")]
        {
            assert_eq!(line(&host_key(&text).unwrap()), key);
        }
        assert!(host_key("SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU").is_err());
    }
}
