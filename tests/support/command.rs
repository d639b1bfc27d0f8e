use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use machineops_crds::MachineAllocation;
use tokio::task::JoinHandle;

use super::World;

pub const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-machine");

/// The one that was built with the tests, or its namesake in the folder that the fault sweep names.
pub fn program(built: &str) -> PathBuf {
    let (built, folder) = (Path::new(built), std::env::var_os("MACHINEOPS_LAB_PROGRAMS"));
    folder.map_or(built.into(), |folder| Path::new(&folder).join(built.file_name().unwrap()))
}

#[derive(Debug)]
pub struct Finished {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert!(self.success, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn failed_with(&self, words: &[&str]) {
        assert!(!self.success && words.iter().all(|word| self.stderr.contains(word)), "wanted {words:?} in {self:#?}");
    }
}

fn finish(command: Command, words: &str, limit: Duration) -> JoinHandle<Finished> {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::null()).kill_on_drop(true);
    let words = words.to_owned();
    tokio::spawn(async move {
        let output = tokio::time::timeout(limit, command.output()).await;
        let output = output.unwrap_or_else(|_| panic!("`{words}` hangs")).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
    })
}

/// The plugin, where there is no cluster.
pub async fn offline(words: &str) -> Finished {
    let mut command = Command::new(program(PLUGIN));
    command.args(words.split(' ')).env_clear().env("KUBECONFIG", "/dev/null");
    finish(command, words, super::PATIENCE).await.unwrap()
}

impl World {
    /// Starts `kubectl` with these words. It finds the plugin on PATH, as it does for a user.
    pub fn spawn(&self, words: &str) -> JoinHandle<Finished> {
        let path = std::env::var_os("PATH").unwrap();
        let folders = program(PLUGIN).parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&path));
        let path = std::env::join_paths(folders).unwrap();
        let limit = if self.lab.servers().iter().any(|server| server.vm().is_some()) {
            super::PATIENCE * 20
        } else {
            super::PATIENCE
        };
        let mut command = self.lab.command("kubectl");
        command.args(words.split(' ')).env("PATH", path).current_dir(self.lab.dir());
        finish(command, words, limit)
    }

    /// The lab's, with these words.
    pub async fn helm(&self, words: &str) -> Finished {
        let mut command = self.lab.helm().unwrap();
        command.current_dir(super::ROOT).args(words.split(' '));
        finish(command, words, super::PATIENCE).await.unwrap()
    }

    pub async fn kubectl(&self, words: &str) -> Finished {
        self.spawn(words).await.unwrap()
    }

    /// The API server takes a few seconds to enforce a new admission policy. `user` has the role `operator`.
    pub async fn policies_hold(&self, user: &str) {
        let spec = serde_json::json!({"classRef": {"name": "any"}, "tenant": "any"});
        let kind = r#""apiVersion": "machineops.dev/v1alpha1", "kind": "MachineAllocation""#;
        let manifest = format!(r#"{{{kind}, "metadata": {{"name": "any"}}, "spec": {spec}}}"#);
        std::fs::write(self.lab.dir().join("any.json"), manifest).unwrap();
        let create = format!("create -f any.json --dry-run=server --as {user}");
        super::eventually("the policies hold", async || {
            self.kubectl(&create).await.stderr.contains("tenants/any").then_some(())
        })
        .await;
    }

    /// What a command prints with `-o json`.
    pub async fn json(&self, words: &str) -> serde_json::Value {
        serde_json::from_str(&self.kubectl(&format!("{words} -o json")).await.succeeded()).unwrap()
    }

    /// Returns the Node's name.
    pub async fn allocate(&self, name: &str) -> String {
        self.allocate_from("workers", name).await
    }

    pub async fn allocate_from(&self, class: &str, name: &str) -> String {
        self.kubectl(&format!("machine allocate --class {class} --name {name}")).await.succeeded();
        self.get::<MachineAllocation>(name).await.unwrap().status.unwrap().machine_ref.unwrap().name
    }
}
