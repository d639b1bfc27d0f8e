//! sushy-tools with its fake driver: a Redfish service that owes nothing to our simulator or our reading of the standard.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::net::{Port, install_tls_provider};
use crate::process::{Process, find_program, tethered};

/// Of [`Sushy::PASSWORD`], with bcrypt at its lowest cost, since every request is checked against it.
const PASSWORD_HASH: &str = "$2b$04$RhxboTuO68cAccbaGUUG8eN9OWOptcrx52m47HWXz42TWw.Ja5Nw2";

#[derive(Debug)]
pub struct Sushy {
    _process: Process,
    port: Port,
    http: reqwest::Client,
}

impl Sushy {
    pub const USERNAME: &str = "admin";
    pub const PASSWORD: &str = "sushy-password";

    /// `systems` is its setting `SUSHY_EMULATOR_FAKE_SYSTEMS`. It takes Basic authentication only, over HTTPS.
    pub async fn start(dir: &Path, systems: &Value) -> Result<Self> {
        let (dir, port) = (dir.join("sushy"), Port::reserve()?);
        let identity = rcgen::generate_simple_self_signed(["sushy.invalid".to_owned()])?;
        let settings = format!(
            "SUSHY_EMULATOR_FAKE_SYSTEMS = {systems}\nSUSHY_EMULATOR_STATE_DIR = '.'\nSUSHY_EMULATOR_AUTH_FILE = 'users'\n"
        );
        fs::create_dir(&dir)?;
        fs::write(dir.join("settings.py"), settings)?;
        fs::write(dir.join("users"), format!("{}:{PASSWORD_HASH}\n", Self::USERNAME))?;
        fs::write(dir.join("tls.crt"), identity.cert.pem())?;
        fs::write(dir.join("tls.key"), identity.signing_key.serialize_pem())?;

        let mut command = tethered(&find_program("sushy-emulator")?);
        command.args(["--fake", "--interface=127.0.0.1", "--ssl-certificate=tls.crt", "--ssl-key=tls.key"]);
        command.arg(format!("--port={}", port.number)).arg("--config").arg(dir.join("settings.py"));
        // It keeps a copy of each image that is inserted.
        command.current_dir(&dir).env("TMPDIR", &dir);
        let process = Process::spawn("sushy-emulator", command, dir.join("log"))?;
        let address = port.address();
        process.wait_until(|| async move { tokio::net::TcpStream::connect(address).await.is_ok() }).await?;
        install_tls_provider();
        let http = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?;
        Ok(Self { _process: process, port, http })
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// The resource at `path`, which is under `/redfish/v1/`.
    pub async fn get(&self, path: &str) -> Result<Value> {
        let request = self.http.get(format!("{}/redfish/v1/{path}", self.url()));
        Ok(request.basic_auth(Self::USERNAME, Some(Self::PASSWORD)).send().await?.error_for_status()?.json().await?)
    }
}
