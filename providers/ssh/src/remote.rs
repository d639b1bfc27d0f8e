//! One request to our helper on a host. The command is constant, and all else travels as JSON on its input, so no value
//! ever meets a shell.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use machineops_provider_sdk::{Advice, ProviderError, SshConnection, SshServer, reason};
use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::connection::Connection;
use crate::keys::Keys;
use crate::{Result, lock};

/// In the order in which they import each other.
const MODULES: [(&str, &str); 8] = [
    ("base", include_str!("../remote/base.py")),
    ("web", include_str!("../remote/web.py")),
    ("facts", include_str!("../remote/facts.py")),
    ("node", include_str!("../remote/node.py")),
    ("kexec", include_str!("../remote/kexec.py")),
    ("script", include_str!("../remote/script.py")),
    ("steps", include_str!("../remote/steps.py")),
    ("answer", include_str!("../remote/answer.py")),
];
const LOADER: &str = include_str!("../remote/load.py");
const COMMAND: &str = r#"python3 -I -c 'import json,sys;exec(json.loads(sys.stdin.readline()))'"#;
/// What a login script prints comes before it.
const REPLY_MARK: &str = "machineops-reply ";
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// Longer than the usual time between two readings of a Host.
const IDLE_TIME: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct Remote {
    pub keys: Keys,
    /// By all that the login rested on, with the time of the last use.
    open: Mutex<HashMap<String, (Arc<Connection>, Instant)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Ok(T),
    Refusal(Refusal),
}

#[derive(Deserialize)]
pub struct Refusal {
    reason: String,
    message: String,
}

impl From<Refusal> for ProviderError {
    fn from(Refusal { reason, message }: Refusal) -> Self {
        Self::give_up(reason, printable(&message, 4096))
    }
}

#[derive(Default)]
struct Printed {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    status: Option<u32>,
}

impl Remote {
    /// An error with [`Advice::Verify`] means that the helper may have had the request.
    pub async fn ask<T: DeserializeOwned>(&self, way: &SshConnection, request: Value) -> Result<T> {
        let (server, channel) = (&way.server, self.channel(way).await?);
        let command = if server.username == "root" { COMMAND.to_owned() } else { format!("sudo -n {COMMAND}") };
        let input = format!("{}\n{}\n{request}\n", json!(LOADER), json!(MODULES));
        let lost = |cause: String| {
            lock(&self.open).remove(&identify(way));
            ProviderError::verify(reason::UNREACHABLE, format!("the SSH server {} {cause}", server.address))
        };
        let printed = match tokio::time::timeout(REPLY_TIMEOUT, exchange(channel, command, input)).await {
            Ok(printed) => printed.map_err(lost)?,
            Err(_) => return Err(lost("did not answer within 20s".into())),
        };
        let stdout = String::from_utf8_lossy(&printed.stdout);
        let Some(reply) = stdout.lines().rev().find_map(|line| line.strip_prefix(REPLY_MARK)) else {
            return Err(explain(server, &printed).unwrap_or_else(|| lost("dropped the connection".into())));
        };
        match serde_json::from_str(reply) {
            Ok(Reply::Ok(answer)) => Ok(answer),
            Ok(Reply::Refusal(refusal)) => Err(refusal.into()),
            Err(error) => {
                Err(ProviderError::verify(reason::BAD_REPLY, format!("the host's reply is damaged: {error}")))
            }
        }
    }

    async fn channel(&self, way: &SshConnection) -> Result<Channel<Msg>> {
        let name = identify(way);
        let kept = {
            let mut open = lock(&self.open);
            open.retain(|_, (_, used)| used.elapsed() < IDLE_TIME);
            open.remove(&name)
        };
        let (connection, channel) = match kept {
            Some((kept, _)) if let Some(channel) = kept.channel().await => (kept, channel),
            _ => {
                let fresh = Connection::open(way, &self.keys).await?;
                let message = format!("the SSH server {} took the login, but opens no session", way.server.address);
                let channel =
                    fresh.channel().await.ok_or_else(|| ProviderError::retry(reason::UNREACHABLE, message))?;
                (fresh.into(), channel)
            }
        };
        lock(&self.open).insert(name, (connection, Instant::now()));
        Ok(channel)
    }

    pub fn close(&self) {
        lock(&self.open).clear();
    }
}

fn identify(way: &SshConnection) -> String {
    let hops = way.bastion.iter().chain([&way.server]);
    json!(
        hops.map(|it| json!([it.address, it.username, it.host_key, it.credentials.version, it.key_name]))
            .collect::<Vec<_>>()
    )
    .to_string()
}

async fn exchange(mut channel: Channel<Msg>, command: String, input: String) -> Result<Printed, String> {
    channel.exec(true, command).await.map_err(|error| format!("dropped the connection: {error}"))?;
    // A command that fails at once does not read its input, and says why below.
    if channel.data(input.as_bytes()).await.is_ok() {
        let _ = channel.eof().await;
    }
    let mut printed = Printed::default();
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } => printed.stdout.extend_from_slice(&data),
            ChannelMsg::ExtendedData { data, .. } => printed.stderr.extend_from_slice(&data),
            ChannelMsg::ExitStatus { exit_status } => printed.status = Some(exit_status),
            ChannelMsg::Failure => return Err("refused to run a command".into()),
            _ => {}
        }
        if printed.stdout.len() + printed.stderr.len() > MAX_REPLY_BYTES {
            return Err("printed over 1 MiB: check the user's login scripts".into());
        }
    }
    Ok(printed)
}

/// For a command that ended by itself with no reply.
fn explain(SshServer { username, address, .. }: &SshServer, printed: &Printed) -> Option<ProviderError> {
    let status = printed.status?;
    let said = printable(String::from_utf8_lossy(&[&printed.stdout[..], &printed.stderr].concat()).trim(), 400);
    let is_missing =
        |program: &str| said.contains(&format!("{program}:")) && (said.contains("not found") || status == 127);
    let (advice, reason, fix) = if is_missing("python3") {
        (Advice::GiveUp, "PythonMissing", "install python3 there".to_owned())
    } else if said.contains("sudo") {
        (Advice::GiveUp, "SudoRefused", format!("give {username} passwordless sudo, or log in as root"))
    } else {
        (Advice::Verify, reason::BAD_REPLY, "check the user's shell, and that sshd lets it run commands".to_owned())
    };
    Some(ProviderError::new(advice, reason, format!("{username}@{address} ended with status {status} ({said}): {fix}")))
}

fn printable(text: &str, most: usize) -> String {
    text.chars().take(most).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
