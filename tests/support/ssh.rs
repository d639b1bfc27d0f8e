//! Servers that already run a system, with a real sshd.

use machineops_crds::{Host, HostState};
use machineops_lab::{LabConfig, OPERATOR_NAMESPACE, Server, Servers, System};
use serde_json::{Value, json};

use super::{World, eventually, message, reason};

/// Its key is in the Secret of its own name.
pub fn ssh_spec(server: &Server) -> Value {
    let address = server.simulated().unwrap().system().unwrap().address();
    json!({"host": address.to_string(), "username": System::USER, "privateKeyRef": {"name": server.name}})
}

impl World {
    /// With their keys' Secrets, the configuration `worker` and the SSH class `workers`, but no operator and no Host.
    pub async fn with_running_servers(count: usize) -> Self {
        let world = Self::empty(LabConfig { servers: Servers::Simulated(count), ..LabConfig::default() }).await;
        for server in world.lab.servers() {
            let system = server.simulated().unwrap().give_system().unwrap();
            world.restart_server(server).await;
            world.set_ssh_key(&server.name, &system.login_key().unwrap(), "").await;
        }
        world.create_ssh_class().await;
        world
    }

    /// The same with an operator, and an Available Host with no BMC for each server.
    pub async fn over_ssh(count: usize, flags: &[&str]) -> Self {
        let mut world = Self::with_running_servers(count).await;
        world.start_operator(flags).await;
        world.register_over_ssh().await;
        world
    }

    pub async fn create_ssh_class(&self) {
        let host = json!({"image": self.lab.image().url, "imageChecksum": self.lab.image().checksum});
        self.create("MachineConfiguration", "worker", json!({"template": {"host": host}})).await;
        let class = json!({"provider": "SSH", "hostSelector": {}, "configurationRef": {"name": "worker"}});
        self.create("MachineClass", "workers", class).await;
    }

    pub async fn register_over_ssh(&self) {
        for server in self.lab.servers() {
            self.create("Host", &server.name, json!({"ssh": ssh_spec(server), "allowErase": true})).await;
            self.host_becomes(&server.name, HostState::Available).await;
        }
    }

    /// With the quick start's class, in place of that for SSH.
    pub async fn register_bmcs_instead(&self) {
        self.kubectl("delete machineclass workers").await.succeeded();
        self.quick_start().await;
    }

    /// By hand, at the rack. Returns once its sshd listens.
    pub async fn restart_server(&self, server: &Server) {
        let address = server.simulated().unwrap().system().unwrap().address();
        let listens = async || tokio::net::TcpStream::connect(address).await.is_ok();
        server.hardware.power_off().await;
        eventually("sshd stops", async || (!listens().await).then_some(())).await;
        server.hardware.power_on(Default::default()).await.unwrap();
        eventually("sshd listens", async || listens().await.then_some(())).await;
    }

    pub async fn set_ssh_key(&self, secret: &str, key: &str, passphrase: &str) {
        let metadata = json!({"name": secret, "namespace": OPERATOR_NAMESPACE});
        let data = json!({"ssh-privatekey": key, "passphrase": passphrase});
        self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await;
    }

    pub fn system(&self) -> &System {
        self.sim().system().unwrap()
    }

    /// Returns the condition's message.
    pub async fn ssh_condition_becomes(&self, name: &str, want: &str) -> String {
        let shows_it = |host: &Host| reason(host.conditions(), "SSHReachable") == want;
        message(self.wait_for(name, &format!("shows {want}"), shows_it).await.conditions(), "SSHReachable").to_owned()
    }

    /// Puts a file on the image server. Returns its URL and its digest.
    pub fn serve(&self, name: &str, content: &str) -> (String, String) {
        let image = self.lab.image();
        std::fs::write(image.path.with_file_name(name), content).unwrap();
        let digest = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(content));
        (format!("{}/{name}", image.url.rsplit_once('/').unwrap().0), digest)
    }
}
