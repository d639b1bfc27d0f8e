//! The one secret that the replicas share. Tickets, media addresses and join tokens are derived from it, so that any
//! replica can check or rebuild one, and none is ever read back.

use anyhow::{Context as _, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

const SECRET_NAME: &str = "machineops-key";
const KEY_BYTES: usize = 32;

pub struct SharedKey {
    mac: Hmac<Sha256>,
    /// Signs the report endpoint's certificate. Each job tells the installer to trust it, and nothing else.
    pub ca_certificate: String,
    ca_key: SecretString,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Ticket,
    Media,
    TokenId,
    TokenSecret,
    HostKey,
    Installation,
}

impl Purpose {
    /// Running operations depend on these words: changing one strands them at an upgrade.
    fn label(self) -> &'static str {
        match self {
            Self::Ticket => "ticket:",
            Self::Media => "media:",
            Self::TokenId => "token-id:",
            Self::TokenSecret => "token-secret:",
            Self::HostKey => "host-key:",
            Self::Installation => "installation:",
        }
    }
}

impl SharedKey {
    pub async fn load_or_create(client: &Client, namespace: &str) -> Result<Self> {
        let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
        let load = async {
            if let Some(secret) = secrets.get_opt(SECRET_NAME).await? {
                return Self::from_secret(&secret);
            }
            match secrets.create(&PostParams::default(), &generate()?).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {
                    Self::from_secret(&secrets.get(SECRET_NAME).await?)
                }
                created => Self::from_secret(&created?),
            }
        };
        load.await.with_context(|| {
            format!("cannot use the Secret {namespace}/{SECRET_NAME} (see --credential-secret-namespace)")
        })
    }

    fn from_secret(secret: &Secret) -> Result<Self> {
        let field = |key: &str| {
            let value = secret.data.as_ref().and_then(|data| data.get(key));
            value.map(|value| value.0.clone()).with_context(|| format!("it has no {key:?}: delete it to get a new one"))
        };
        let key = field("key")?;
        ensure!(key.len() >= KEY_BYTES, "its key is under {KEY_BYTES} bytes: delete it to get a new one");
        Ok(Self {
            mac: Hmac::new_from_slice(&key)?,
            ca_certificate: String::from_utf8(field("ca.crt")?)?,
            ca_key: String::from_utf8(field("ca.key")?)?.into(),
        })
    }

    fn mac(&self, purpose: Purpose, operation_uid: &str) -> Hmac<Sha256> {
        self.mac.clone().chain_update(purpose.label()).chain_update(operation_uid)
    }

    pub fn derive(&self, purpose: Purpose, operation_uid: &str) -> [u8; 32] {
        self.mac(purpose, operation_uid).finalize().into_bytes().into()
    }

    /// 128 bits, in hex.
    pub fn proof(&self, purpose: Purpose, operation_uid: &str) -> SecretString {
        hex::encode(&self.derive(purpose, operation_uid)[..16]).into()
    }

    /// It tells this installation's instances from another's, and is no secret.
    pub fn installation(&self) -> String {
        hex::encode(&self.derive(Purpose::Installation, "")[..12])
    }

    /// Compares in constant time.
    pub fn accepts(&self, purpose: Purpose, operation_uid: &str, proof: &str) -> bool {
        hex::decode(proof)
            .is_ok_and(|tag| tag.len() == 16 && self.mac(purpose, operation_uid).verify_truncated_left(&tag).is_ok())
    }

    /// A certificate and key for the report endpoint. rcgen's default dates span centuries, which suits a host
    /// whose clock was never set.
    pub fn issue(&self, host: &str) -> Result<(rcgen::Certificate, KeyPair)> {
        let issuer = Issuer::new(ca_parameters(), KeyPair::from_pem(self.ca_key.expose_secret())?);
        let key = KeyPair::generate()?;
        Ok((CertificateParams::new([host.to_owned()])?.signed_by(&key, &issuer)?, key))
    }

    #[cfg(test)]
    pub fn random() -> Self {
        Self::from_secret(&generate().unwrap()).unwrap()
    }
}

fn ca_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "machineops reports");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    parameters
}

fn generate() -> Result<Secret> {
    let mut key = vec![0; KEY_BYTES];
    getrandom::fill(&mut key)?;
    let ca_key = KeyPair::generate()?;
    let ca = ca_parameters().self_signed(&ca_key)?;
    let data = [("key", key), ("ca.crt", ca.pem().into()), ("ca.key", ca_key.serialize_pem().into())];
    Ok(Secret {
        metadata: ObjectMeta { name: Some(SECRET_NAME.to_owned()), ..ObjectMeta::default() },
        data: Some(data.into_iter().map(|(name, value)| (name.to_owned(), ByteString(value))).collect()),
        immutable: Some(true),
        ..Secret::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_only_whole_and_for_its_own_key_purpose_and_operation() {
        let key = SharedKey::random();
        let proof = key.proof(Purpose::Ticket, "a");
        let proof = proof.expose_secret();
        assert!(key.accepts(Purpose::Ticket, "a", proof));
        assert!(!key.accepts(Purpose::Ticket, "a", &proof[..2]));
        assert!(!key.accepts(Purpose::Ticket, "b", proof));
        assert!(!key.accepts(Purpose::Media, "a", proof));
        assert!(!SharedKey::random().accepts(Purpose::Ticket, "a", proof));
    }
}
