//! Child processes that never outlive the lab.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process};

use crate::lock;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Far beyond the few seconds that it takes, because the machine may be compiling meanwhile.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);
const LOG_TAIL_LINES: usize = 15;

/// Looks in `KUBEBUILDER_ASSETS`, then on `PATH`.
pub(crate) fn find_program(name: &str) -> anyhow::Result<PathBuf> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = assets.into_iter().chain(env::split_paths(&path));
    folders
        .map(|folder| folder.join(name))
        .find(|program| program.is_file())
        .with_context(|| format!("{name} is not on PATH or in KUBEBUILDER_ASSETS: hack/test and hack/demo set it up"))
}

/// A command without the inherited settings that could point it away from the lab.
pub(crate) fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        let prefixes = ["KUBE", "MACHINEOPS_", "ETCD_", "AWS_", "AZURE_", "MOTO_"];
        if upper.ends_with("_PROXY") || prefixes.iter().any(|prefix| upper.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// An isolated command for [`Process::spawn`], which the kernel kills if the lab dies.
pub(crate) fn tethered(program: &Path) -> Command {
    let mut command = isolated("setpriv");
    command.args(["--pdeathsig", "KILL", "--"]).arg(program);
    // Ctrl-C then reaches only the lab, which stops its children in order.
    command.process_group(0);
    command
}

/// Killed on drop.
#[derive(Debug)]
pub(crate) struct Process {
    name: &'static str,
    log: PathBuf,
    child: Mutex<Child>,
    _keeps_parent_thread: mpsc::Sender<()>,
}

impl Process {
    /// Appends the output to `log`.
    pub(crate) fn spawn(name: &'static str, mut command: Command, log: PathBuf) -> anyhow::Result<Self> {
        let output = File::options().create(true).append(true).open(&log);
        let output = output.with_context(|| format!("cannot open {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        // The death signal fires when the spawning thread ends, and the caller's may end early.
        let (hand_over, spawned) = mpsc::channel();
        let (keep, dropped) = mpsc::channel();
        std::thread::Builder::new().name(name.into()).spawn(move || {
            let _ = hand_over.send(command.spawn());
            let _ = dropped.recv();
        })?;
        let child = spawned
            .recv()?
            .with_context(|| format!("cannot start {name} through setpriv: install util-linux 2.33 or later"))?;
        Ok(Self { name, log, child: Mutex::new(child), _keeps_parent_thread: keep })
    }

    /// Polls `is_ready`. Fails with the end of the log if the process exits first.
    pub(crate) async fn wait_until<F: Future<Output = bool>>(&self, is_ready: impl Fn() -> F) -> anyhow::Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(status) = self.exit_status()? {
                bail!(self.explain(&format!("ended with {status}")));
            }
            match tokio::time::timeout_at(deadline.into(), is_ready()).await {
                Ok(true) => return Ok(()),
                Ok(false) if Instant::now() < deadline => tokio::time::sleep(POLL_INTERVAL).await,
                _ => bail!(self.explain(&format!("is not ready after {PATIENCE:?}"))),
            }
        }
    }

    pub(crate) async fn exited(&self) -> anyhow::Result<ExitStatus> {
        loop {
            if let Some(status) = self.exit_status()? {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Sends SIGTERM, and fails unless the process then exits 0.
    pub(crate) async fn terminate(&self) -> anyhow::Result<()> {
        self.signal(Signal::TERM)?;
        let Ok(status) = tokio::time::timeout(PATIENCE, self.exited()).await else {
            bail!(self.explain("ignores SIGTERM"));
        };
        match status? {
            status if status.success() => Ok(()),
            status => bail!(self.explain(&format!("ended with {status}"))),
        }
    }

    /// Also that of its process group.
    pub(crate) fn id(&self) -> u32 {
        lock(&self.child).id()
    }

    pub(crate) fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        // Once the child is reaped, its ID may be another process's.
        let mut child = lock(&self.child);
        if child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&child), signal)?;
        }
        Ok(())
    }

    /// Returns once the process is gone.
    pub(crate) fn kill(&self) {
        let mut child = lock(&self.child);
        let _ = child.kill();
        let _ = child.wait();
    }

    pub(crate) fn explain(&self, event: &str) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
        format!("{} {event}. The end of {}:\n{tail}", self.name, self.log.display())
    }

    fn exit_status(&self) -> std::io::Result<Option<ExitStatus>> {
        lock(&self.child).try_wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, dir: &Path) -> Process {
        let mut command = tethered(Path::new("sh"));
        command.args(["-c", script]);
        Process::spawn("shell", command, dir.join("log")).unwrap()
    }

    #[tokio::test]
    async fn early_exit_is_reported_with_the_log() {
        let dir = tempfile::tempdir().unwrap();
        let process = shell("echo bad flag; exit 3", dir.path());
        let error = process.wait_until(|| async { false }).await.unwrap_err().to_string();
        assert!(error.contains("exit status: 3") && error.ends_with("bad flag"), "{error}");
    }

    #[tokio::test]
    async fn child_outlives_the_thread_that_asked_for_it() {
        let dir = tempfile::tempdir().unwrap();
        let script = "trap 'exit 0' TERM; echo ready; while :; do sleep 0.05; done";
        let has_started = || fs::read(dir.path().join("log")).is_ok_and(|log| !log.is_empty());
        let start = || {
            let process = shell(script, dir.path());
            while !has_started() {
                std::thread::sleep(POLL_INTERVAL);
            }
            process
        };
        let process = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        process.terminate().await.unwrap();
    }
}
