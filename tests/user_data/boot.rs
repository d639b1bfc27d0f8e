//! Plays cloud-init in a folder. Every system path in the user data is moved there, and the commands see only
//! harmless tools and stand-ins for the rest.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use machineops_crds::Artifact;
use serde_json::Value;
use sha2::{Digest, Sha256};

const TOOLS: &str = "cat chown cp find grep gzip id install ln mkdir mktemp mv rm sed sh sync tar uname";
const STAND_INS: [&str; 5] = ["systemctl", "modprobe", "sysctl", "swapoff", "update-ca-trust"];
const MOVED: [&str; 9] =
    ["/etc/", "/lib/", "/opt/", "/proc/", "/run/", "/usr/", "/var/lib/", "/tmp/unbounded-", "/tmp/machina-"];
const TRUST_STORE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// A download reaches only loopback, and does not pause between its tries.
const PYTHON_START: &str = "
import socket, time
def look_up(host, *rest, real=socket.getaddrinfo):
    if host not in ('localhost', '127.0.0.1'):
        raise OSError('no route to ' + host)
    return real(host, *rest)
socket.getaddrinfo, time.sleep = look_up, lambda seconds: None
";

pub struct Boot {
    root: tempfile::TempDir,
}

/// A program that prints its name and arguments.
pub fn stand_in(name: &str) -> String {
    format!("#!/bin/sh\necho {name} \"$@\"\n")
}

impl Boot {
    /// An image that has containerd, a kubelet and kubeadm.
    pub fn new() -> Self {
        let boot = Self::stock();
        for program in ["containerd", "kubelet", "kubeadm"] {
            boot.write(&format!("usr/sbin/{program}"), stand_in(program), 0o755);
        }
        boot
    }

    /// An image that has none of them.
    pub fn stock() -> Self {
        let boot = Self { root: tempfile::tempdir().unwrap() };
        for program in STAND_INS {
            boot.write(&format!("tools/{program}"), stand_in(program), 0o755);
        }
        let update = format!("cat /usr/local/share/ca-certificates/*.crt >{TRUST_STORE}");
        boot.write("tools/update-ca-certificates", stand_in("update-ca-certificates") + &boot.moved(&update), 0o755);
        boot.write(TRUST_STORE, "", 0o644);
        boot.write("tools/sitecustomize.py", PYTHON_START, 0o644);
        // The python3 on PATH may be a shim that needs more of PATH.
        let find =
            format!("for it in {TOOLS}; do command -v $it; done; python3 -c 'import sys; print(sys.executable)'");
        let found = String::from_utf8(Command::new("sh").args(["-c", &find]).output().unwrap().stdout).unwrap();
        for (name, path) in TOOLS.split(' ').chain(["python3"]).zip(found.lines()) {
            symlink(path, boot.path(&format!("tools/{name}"))).unwrap();
        }
        fs::create_dir_all(boot.path("usr/bin")).unwrap();
        boot
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>, mode: u32) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// With its paths as they would be on a host.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).expect(path).replace(self.root.path().to_str().unwrap(), "")
    }

    pub fn artifact(&self, name: &str, content: &[u8]) -> Artifact {
        self.write(name, content, 0o644);
        Artifact { url: format!("file://{}", self.path(name).display()), sha256: hex::encode(Sha256::digest(content)) }
    }

    /// Returns what was printed.
    pub fn run(&self, config: &Value) -> String {
        self.shell(&config["bootcmd"]);
        for file in config["write_files"].as_array().unwrap() {
            let [path, content, mode] = ["path", "content", "permissions"].map(|key| file[key].as_str().unwrap());
            self.write(path, self.moved(content), u32::from_str_radix(mode, 8).unwrap());
        }
        self.shell(&config["runcmd"])
    }

    fn shell(&self, commands: &Value) -> String {
        let line = |command: &Value| match command.as_array() {
            Some(words) => words.iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" "),
            None => command.as_str().unwrap().to_owned(),
        };
        let script: Vec<_> = commands.as_array().into_iter().flatten().map(line).collect();
        let path = std::env::join_paths(["usr/local/bin", "usr/bin", "usr/sbin", "tools"].map(|it| self.path(it)));
        let output = Command::new("/bin/sh")
            .args(["-c", &self.moved(&script.join("\n"))])
            .current_dir(self.path(""))
            .env_clear()
            .envs([("PYTHONPATH", self.path("tools")), ("SSL_CERT_FILE", self.path(TRUST_STORE))])
            .env("PATH", path.unwrap())
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    fn moved(&self, text: &str) -> String {
        let mut moved = String::new();
        for (index, character) in text.char_indices() {
            let is_inside_a_word = moved.ends_with(|last: char| last.is_alphanumeric() || "/!".contains(last));
            if !is_inside_a_word && MOVED.iter().any(|path| text[index..].starts_with(path)) {
                moved += self.root.path().to_str().unwrap();
            }
            moved.push(character);
        }
        moved
    }
}
