//! Commands over the VM's second serial port. The other end is `lab-shell` in hack/image-files.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Mutex, mpsc};

const READY: &str = "lab-shell ready";
/// Includes a boot under emulation.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Shell(Mutex<Port>);

struct Port {
    input: ChildStdin,
    lines: mpsc::UnboundedReceiver<String>,
    ready: bool,
    commands_sent: u64,
}

impl Shell {
    pub fn attach(input: ChildStdin, output: ChildStdout) -> Self {
        let (sender, lines) = mpsc::unbounded_channel();
        // The firmware prints here too, and would stall on a full pipe.
        tokio::spawn(async move {
            let mut output = BufReader::new(output).split(b'\n');
            while let Ok(Some(line)) = output.next_segment().await {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Self(Mutex::new(Port { input, lines, ready: false, commands_sent: 0 }))
    }

    pub async fn run(&self, command: &str) -> anyhow::Result<String> {
        let mut port = self.0.lock().await;
        tokio::time::timeout(TIMEOUT, port.exchange(command))
            .await
            .context("no answer: the shell is only in the images that `hack/images` builds with --lab")?
    }
}

impl Port {
    async fn exchange(&mut self, command: &str) -> anyhow::Result<String> {
        // Anything sent earlier would be keystrokes for the firmware.
        if !self.ready {
            self.line_after(READY).await?;
            self.ready = true;
        }
        // The number tells this reply from that of a call that was given up.
        self.commands_sent += 1;
        let number = self.commands_sent;
        let request = format!("{number} {}\n", BASE64_STANDARD.encode(command));
        self.input.write_all(request.as_bytes()).await.context("the VM is off")?;

        let reply = self.line_after(&format!("lab-shell {number} ")).await?;
        let (status, output) = reply.split_once(' ').context("the reply has no exit status")?;
        let output = String::from_utf8_lossy(&BASE64_STANDARD.decode(output)?).into_owned();
        ensure!(status == "0", "exit status {status}: {output}");
        Ok(output)
    }

    async fn line_after(&mut self, prefix: &str) -> anyhow::Result<String> {
        loop {
            let line = self.lines.recv().await.context("the VM is off")?;
            if let Some(rest) = line.strip_prefix(prefix) {
                return Ok(rest.into());
            }
        }
    }
}
