use std::collections::BTreeMap;

use secrecy::SecretString;
use url::Url;

use crate::{LoginRecord, ProviderError, reason};

/// A host, and all that is needed to reach it. Every call carries one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target {
    /// The name of the Host, or of an instance's Machine.
    pub name: String,
    pub connection: Connection,
    pub credentials: Credentials,
    pub logins: LoginRecord,
    /// The engine checks the host's identity with an `inventory`, and makes its next call at once. That call may then
    /// go by what was read. A plugin is never told this.
    pub shares_reading: bool,
}

impl Target {
    pub fn new(name: impl Into<String>, connection: Connection, credentials: Credentials) -> Self {
        Self { name: name.into(), connection, credentials, logins: LoginRecord::default(), shares_reading: false }
    }

    /// The service that answers for this host. Several hosts may share one.
    pub fn endpoint(&self) -> String {
        match &self.connection {
            Connection::Redfish(redfish) => RedfishConnection::endpoint_of(&redfish.url),
            Connection::Ssh(ssh) => {
                let SshConnection { server, bastion } = &**ssh;
                let way = bastion.as_ref().map(|it| format!("{}/", it.address)).unwrap_or_default();
                format!("ssh://{way}{}", server.address).to_lowercase()
            }
            Connection::Instance(instance) => instance.machine_uid.clone(),
            Connection::External(external) => format!("external:{}", external.id),
        }
    }

    pub fn instance(&self) -> Result<&InstanceConnection, ProviderError> {
        match &self.connection {
            Connection::Instance(instance) => Ok(instance),
            _ => Err(ProviderError::invalid(format!("{} is no cloud instance", self.name))),
        }
    }

    pub fn external(&self) -> Result<&ExternalConnection, ProviderError> {
        match &self.connection {
            Connection::External(external) => Ok(external),
            _ => Err(ProviderError::invalid(format!("{} has no spec.external", self.name))),
        }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Connection {
    Redfish(RedfishConnection),
    Ssh(Box<SshConnection>),
    Instance(InstanceConnection),
    External(ExternalConnection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectionKind {
    Redfish,
    Ssh,
    /// A Machine's `host.external`. There is no Host.
    Instance,
    /// A Host's `spec.external`: a server in a finite pool.
    External,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExternalConnection {
    /// The provider's name for the server.
    pub id: String,
    pub site: Option<String>,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InstanceConnection {
    /// As the Machine has it now.
    pub provider_id: Option<String>,
    pub machine_uid: String,
    /// These two are as they were at the start of the operation.
    pub first_provider_id: Option<String>,
    pub machine_generation: Option<i64>,
    /// Absent for an instance that no allocation made.
    pub allocation_id: Option<String>,
    pub site: Option<String>,
    pub object: Option<ProviderObject>,
    /// What to mark a new instance with, for [`crate::Capacity::list_instances`] to find it by.
    pub installation: Option<String>,
}

/// What `host.external.machineRef` named at the start of the operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderObject {
    pub api_group: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub generation: Option<i64>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RedfishConnection {
    pub url: String,
    /// The id, serial or UUID of the System, where the service has several.
    pub system: Option<String>,
    pub trust: Trust,
    /// The `BootSourceOverrideTarget` that starts the installer. If absent, the provider works it out.
    pub boot_target: Option<String>,
}

impl RedfishConnection {
    pub fn new(url: impl Into<String>, system: Option<String>, trust: Trust) -> Self {
        Self { url: url.into(), system, trust, boot_target: None }
    }

    /// The same for every spelling of one scheme, host and port.
    pub fn endpoint_of(url: &str) -> String {
        Url::parse(url).map_or_else(|_| url.to_owned(), |url| url.origin().ascii_serialization())
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SshConnection {
    pub server: SshServer,
    pub bastion: Option<SshServer>,
}

impl SshConnection {
    pub fn new(server: SshServer, bastion: Option<SshServer>) -> Self {
        Self { server, bastion }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SshServer {
    /// A name or an address, with an optional port.
    pub address: String,
    pub username: String,
    /// An OpenSSH public key line. If absent, the error reports the key that was shown, and nobody is logged in.
    pub host_key: Option<String>,
    /// The private key is under `key_name`, and its passphrase, if any, under `passphrase`.
    pub credentials: Credentials,
    pub key_name: String,
}

impl SshServer {
    pub fn new(address: &str, username: &str, credentials: Credentials, key_name: &str) -> Self {
        Self {
            address: address.into(),
            username: username.into(),
            host_key: None,
            credentials,
            key_name: key_name.into(),
        }
    }
}

/// Which certificate to accept. Pinning on first contact is the engine's work: it asks for `SystemRoots`,
/// stores the fingerprint that the error reports, and asks again. So no password is sent before the pin is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trust {
    SystemRoots,
    /// `sha256:<64 lower-case hex digits>` of the certificate in DER form.
    Fingerprint(String),
    /// PEM certificates.
    CaBundle(String),
    /// Any certificate, and plain `http://`.
    Insecure,
}

/// The keys of a Secret. Only the provider knows what they mean. With none, it uses its own identity.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// Where they came from, for messages: `Secret machineops-system/bmc`.
    pub source: String,
    /// Changes whenever they do, and is not derived from them.
    pub version: String,
    pub values: BTreeMap<String, SecretString>,
}

impl Credentials {
    pub fn require(&self, key: &str) -> Result<&SecretString, ProviderError> {
        self.values.get(key).ok_or_else(|| {
            ProviderError::give_up(reason::AUTH_INVALID, format!("{} has no key {key:?}: add it", self.source))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_does_not_depend_on_how_its_url_is_spelt() {
        for (url, endpoint) in [
            ("https://BMC.test:443/redfish/v1/", "https://bmc.test"),
            ("https://[2001:DB8:0::0:7]/", "https://[2001:db8::7]"),
            ("https://bmc.test:8443", "https://bmc.test:8443"),
        ] {
            assert_eq!(RedfishConnection::endpoint_of(url), endpoint);
        }
    }
}
