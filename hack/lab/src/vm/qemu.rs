//! The QEMU process of one power-on.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;

use super::shell::Shell;
use super::switch::{CARD_SOCKETS, Switch, UPLINK_SOCKET};
use super::{Cabling, GUEST_GATEWAY, MACS, VmConfig};
use crate::hardware::{Boot, Nameplate};

// QEMU runs in the VM's folder, so that no path needs quoting for it.
pub const CONSOLE_LOG: &str = "console.log";
const VARIABLES: &str = "efi-variables.fd";
const QEMU_LOG: &str = "qemu.log";

const QEMU: &str = "qemu-system-x86_64";
const FIRMWARE: &str = "/usr/share/OVMF/OVMF_CODE_4M.fd";
const BLANK_VARIABLES: &str = "/usr/share/OVMF/OVMF_VARS_4M.fd";
const INSTALL_HINT: &str = "install the packages qemu-system-x86, qemu-block-extra, ovmf and socat";

/// QEMU that dislikes its arguments has exited by then.
const START_TIME: Duration = Duration::from_secs(1);

pub fn disk_file(index: usize) -> String {
    format!("disk{index}.raw")
}

pub fn prepare(dir: &Path) -> anyhow::Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    for program in [QEMU, "socat"] {
        let found = std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
        ensure!(found, "{program} is not on the PATH: {INSTALL_HINT}");
    }
    fs::copy(BLANK_VARIABLES, dir.join(VARIABLES))
        .with_context(|| format!("cannot copy {BLANK_VARIABLES}: {INSTALL_HINT}"))?;
    Ok(())
}

pub struct Qemu {
    process: Child,
    pub shell: Arc<Shell>,
    _switch: Option<Switch>,
    _parent_thread: mpsc::Sender<()>,
}

impl Qemu {
    pub(super) async fn start(
        config: &VmConfig,
        nameplate: &Nameplate,
        cabling: &Cabling,
        boot: &Boot,
    ) -> anyhow::Result<Self> {
        let switch =
            cabling.vlan.map(|vlan| Switch::start(&config.dir, vlan)).transpose().context("cannot start the switch")?;
        let options = [machine(nameplate), drives(nameplate, boot), network(config, cabling)].concat();
        let log = config.dir.join(QEMU_LOG);
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL", QEMU, "-nodefaults", "-no-user-config"])
            .args(options.iter().flat_map(|(flag, value)| [*flag, value]))
            .current_dir(&config.dir)
            // The CD is read with libcurl, which would follow proxy variables.
            .env("no_proxy", "*")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            .kill_on_drop(true);
        let (mut process, parent_thread) = spawn_from_own_thread(command).await?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).context("QEMU has no pipes")?;
        if let Ok(status) = tokio::time::timeout(START_TIME, process.wait()).await {
            let said = fs::read_to_string(&log)?;
            bail!("QEMU did not start ({}): {}; {INSTALL_HINT}", status?, said.trim());
        }
        Ok(Self { process, shell: Shell::attach(input, output).into(), _switch: switch, _parent_thread: parent_thread })
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    pub async fn kill(mut self) {
        // Fails only if it has already exited.
        let _ = self.process.kill().await;
    }
}

/// The parent-death signal fires when the spawning thread ends, and the runtime's threads come and go.
/// This one ends with the lab, or when the returned sender is dropped.
async fn spawn_from_own_thread(mut command: Command) -> anyhow::Result<(Child, mpsc::Sender<()>)> {
    let runtime = tokio::runtime::Handle::current();
    let (spawned, child) = oneshot::channel();
    let (keep_alive, released) = mpsc::channel();
    std::thread::Builder::new().name("qemu-parent".into()).spawn(move || {
        let _runtime = runtime.enter();
        let _ = spawned.send(command.spawn());
        let _ = released.recv();
    })?;
    Ok((child.await?.context("cannot run setpriv: install util-linux")?, keep_alive))
}

type Options = Vec<(&'static str, String)>;

fn machine(nameplate: &Nameplate) -> Options {
    let Nameplate { manufacturer, model, serial, .. } = nameplate;
    let serial = quoted(serial);
    vec![
        ("-machine", "q35,accel=tcg,smm=off".into()),
        ("-cpu", "qemu64".into()),
        ("-smp", format!("sockets={},cores={}", nameplate.cpu_sockets, nameplate.cpu_threads)),
        ("-m", format!("{}M", nameplate.memory_bytes >> 20)),
        ("-display", "none".into()),
        ("-uuid", nameplate.uuid.to_string()),
        ("-smbios", format!("type=1,manufacturer={manufacturer},product={model},serial={serial}")),
        ("-drive", format!("if=pflash,format=raw,readonly=on,file={FIRMWARE}")),
        ("-drive", format!("if=pflash,format=raw,file={VARIABLES}")),
        ("-device", "virtio-rng-pci".into()),
        ("-chardev", format!("file,id=console,append=on,path={CONSOLE_LOG}")),
        ("-serial", "chardev:console".into()),
        ("-chardev", "stdio,id=shell,signal=off".into()),
        ("-serial", "chardev:shell".into()),
    ]
}

fn drives(nameplate: &Nameplate, boot: &Boot) -> Options {
    let (cd_index, disk_index) = if boot.cd_first { (0, 1) } else { (1, 0) };
    let medium = boot
        .cd
        .as_deref()
        .map_or(String::new(), |url| format!(",format=raw,file={},file.readahead=1M,file.timeout=60", quoted(url)));
    let mut options = vec![
        ("-drive", format!("if=none,id=cd,media=cdrom,readonly=on{medium}")),
        ("-device", format!("ide-cd,drive=cd,bootindex={cd_index}")),
    ];
    for (index, (serial, _)) in nameplate.disks.iter().enumerate().rev() {
        let order = if index == 0 { format!(",bootindex={disk_index}") } else { String::new() };
        options.extend([
            // What the guest wrote outlives a killed QEMU in this machine's page cache, so flushes can be skipped.
            ("-drive", format!("if=none,id=disk{index},format=raw,cache=unsafe,file={}", disk_file(index))),
            ("-device", format!("virtio-blk-pci,drive=disk{index},serial={}{order}", quoted(serial))),
        ]);
    }
    options
}

fn network(config: &VmConfig, cabling: &Cabling) -> Options {
    // restrict=on drops every packet but those of the forwards.
    let mut network = "user,id=net,restrict=on,ipv6=off".to_owned();
    for port in &config.forwarded_ports {
        network += &format!(",guestfwd=tcp:{GUEST_GATEWAY}:{port}-cmd:socat - TCP:127.0.0.1:{port}");
    }
    if let Some((port, guest)) = &cabling.ssh {
        network += &format!(",hostfwd=tcp:{}-{guest}:22", port.address());
    }
    let card = |cable: &str, mac| ("-device", format!("virtio-net-pci,netdev={cable},mac={mac},romfile="));
    if cabling.vlan.is_none() {
        return vec![("-netdev", network), card("net", MACS[0])];
    }
    let cable = |socket| ("-netdev", format!("stream,id={socket},server=off,addr.type=unix,addr.path={socket}"));
    let mut options = vec![("-netdev", network), cable(UPLINK_SOCKET)];
    options.extend(["net", UPLINK_SOCKET].map(|end| ("-netdev", format!("hubport,id=to-{end},hubid=0,netdev={end}"))));
    options.extend(CARD_SOCKETS.into_iter().zip(MACS).flat_map(|(socket, mac)| [cable(socket), card(socket, mac)]));
    options
}

fn quoted(value: &str) -> String {
    value.replace(',', ",,")
}
