//! The flags of `machineops run`.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use kube::core::GroupVersionKind;
use url::Url;

#[derive(Args, Clone, Debug)]
#[command(args_override_self = true)]
pub struct Options {
    /// The installer's base image, from `hack/images installer`. Without it, only power and inventory work
    #[arg(long, env = "MACHINEOPS_INSTALLER", value_name = "ISO")]
    pub installer: Option<PathBuf>,
    /// Where to serve boot images: IP:PORT, INTERFACE:PORT or :PORT
    #[arg(long, env = "MACHINEOPS_MEDIA_BIND_ADDRESS", default_value = ":8090", value_parser = bind_address)]
    pub media_bind_address: BindAddress,
    /// That address as BMCs reach it [default: the bind address, if it names one IP]
    #[arg(long, env = "MACHINEOPS_MEDIA_URL", value_parser = base_url)]
    pub media_url: Option<Url>,
    /// Where to take the installer's reports, over TLS
    #[arg(long, env = "MACHINEOPS_REPORT_BIND_ADDRESS", default_value = ":8443", value_parser = bind_address)]
    pub report_bind_address: BindAddress,
    /// That address as hosts reach it [default: the bind address, if it names one IP]
    #[arg(long, env = "MACHINEOPS_REPORT_URL", value_parser = https_url)]
    pub report_url: Option<Url>,

    /// The cluster that Nodes join and are drained in [default: the one that the Site names, else the operator's own]
    #[arg(long, env = "MACHINEOPS_TARGET_KUBECONFIG", value_name = "FILE")]
    pub target_kubeconfig: Option<PathBuf>,
    /// The Node that this replica runs on, which it leaves to another replica to disturb
    #[arg(long, env = "MACHINEOPS_NODE_NAME", value_name = "NAME")]
    pub node_name: Option<String>,
    /// The API server as new hosts reach it [default: from kube-public/cluster-info]
    #[arg(long, env = "MACHINEOPS_API_SERVER_ENDPOINT", value_name = "HOST:PORT")]
    pub api_server_endpoint: Option<String>,
    /// The DNS address for pods [default: from the cluster, if it has the Service kube-system/kube-dns]
    #[arg(long, env = "MACHINEOPS_CLUSTER_DNS", value_name = "IP")]
    pub cluster_dns: Option<IpAddr>,
    /// The group of join tokens, which the cluster must allow to join
    #[arg(long, env = "MACHINEOPS_JOIN_TOKEN_GROUP")]
    #[arg(default_value = "system:bootstrappers:kubeadm:default-node-token")]
    pub join_token_group: String,

    /// Where BMC Secrets, CA bundles and the operator's own key are
    #[arg(long, env = "MACHINEOPS_CREDENTIAL_SECRET_NAMESPACE", default_value = "machineops-system")]
    pub credential_secret_namespace: String,
    /// Where the ConfigMaps of classes and of user data are
    #[arg(long, env = "MACHINEOPS_PROVIDER_CONFIG_NAMESPACE", default_value = "machineops-system")]
    pub provider_config_namespace: String,
    /// A cluster-scoped kind whose objects' allocations are fenced when they go. It may be repeated
    #[arg(long, env = "MACHINEOPS_ALLOCATION_CONSUMER_KIND", value_name = "GROUP/VERSION/KIND")]
    #[arg(value_delimiter = ',', value_parser = kind)]
    pub allocation_consumer_kind: Vec<GroupVersionKind>,
    /// Allow Machines with `isolation: container`
    #[arg(long, env = "MACHINEOPS_EXPERIMENTAL_CONTAINER_ISOLATION", action = ArgAction::Set, default_value_t = false)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    pub experimental_container_isolation: bool,
    /// Changes nothing: capacity is always on
    #[arg(long, env = "MACHINEOPS_ENABLE_CAPACITY", num_args = 0..=1, default_missing_value = "true", hide = true)]
    pub enable_capacity: Option<bool>,
    /// Never pin a certificate or an SSH key on first contact
    #[arg(long, env = "MACHINEOPS_REQUIRE_PINS")]
    pub require_pins: bool,
    /// Run HostExec operations. Whoever may create one is then root on every Host that has spec.ssh
    #[arg(long, env = "MACHINEOPS_ENABLE_HOST_EXEC")]
    pub enable_host_exec: bool,
    /// Where an AgentUpgrade may download from, since the file runs as root. --enable-host-exec allows any URL
    #[arg(long, env = "MACHINEOPS_AGENT_DOWNLOAD_PREFIX", value_name = "URL", value_delimiter = ',')]
    #[arg(default_value = "https://dl.k8s.io/release/")]
    pub agent_download_prefix: Vec<url::Url>,
    /// A proxy for BMC traffic, which ignores the proxy variables
    #[arg(long, env = "MACHINEOPS_BMC_PROXY", value_name = "URL", hide_env_values = true)]
    pub bmc_proxy: Option<String>,
    /// A provider in another process: NAME=unix:///PATH, or NAME=tcp://HOST:PORT with --plugin-tls. It may be repeated
    #[arg(long, env = "MACHINEOPS_PLUGIN", value_name = "NAME=ADDRESS", value_delimiter = ',', value_parser = plugin)]
    pub plugin: Vec<(String, String)>,
    /// For plugins over TCP: a folder with the operator's tls.crt and tls.key, and the plugins' authority in ca.crt
    #[arg(long, env = "MACHINEOPS_PLUGIN_TLS", value_name = "FOLDER")]
    pub plugin_tls: Option<PathBuf>,
    /// Where to send a signed CloudEvent for each change of state
    #[arg(long, env = "MACHINEOPS_EVENTS_URL", value_name = "URL", value_parser = base_url, requires = "events_secret")]
    pub events_url: Option<Url>,
    /// The Secret with their signing `key` and, if needed, `ca.crt`
    #[arg(long, env = "MACHINEOPS_EVENTS_SECRET", value_name = "NAME")]
    pub events_secret: Option<String>,
    /// Remove an orphan that has been seen for so long [default: only report it]
    #[arg(long, env = "MACHINEOPS_REMOVE_ORPHANS_AFTER", value_name = "DURATION", value_parser = duration)]
    pub remove_orphans_after: Option<Duration>,
    /// Only observe: update status, and change no host, claim or pin
    #[arg(long, env = "MACHINEOPS_PAUSED")]
    pub paused: bool,
    /// Serve only the Hosts, classes and Machines of this Site
    #[arg(long, env = "MACHINEOPS_SITE")]
    pub site: Option<String>,
    /// Serve only the Hosts, classes and Machines of this provider
    #[arg(long, env = "MACHINEOPS_PROVIDER")]
    pub provider: Option<String>,

    /// The form of each line of the log
    #[arg(long, env = "MACHINEOPS_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// Where to serve /metrics, or 0 for nowhere
    #[arg(long, env = "MACHINEOPS_METRICS_BIND_ADDRESS", default_value = ":8080", value_parser = bind_address)]
    pub metrics_bind_address: BindAddress,
    /// Where to serve /healthz and /readyz, or 0 for nowhere
    #[arg(long, env = "MACHINEOPS_HEALTH_PROBE_BIND_ADDRESS", default_value = ":8081", value_parser = bind_address)]
    pub health_probe_bind_address: BindAddress,
    /// Run the controllers only while holding a Lease
    #[arg(long, env = "MACHINEOPS_LEADER_ELECT", action = ArgAction::Set, default_value_t = true)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    pub leader_elect: bool,
    /// Where that Lease is
    #[arg(long, env = "MACHINEOPS_LEADER_ELECT_NAMESPACE", default_value = "machineops-system")]
    pub leader_elect_namespace: String,
    /// For each controller. Calls to providers do not count against it
    #[arg(long, env = "MACHINEOPS_MAX_CONCURRENT_RECONCILES", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub max_concurrent_reconciles: u16,

    #[command(flatten)]
    pub timing: Timing,
}

#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Timing")]
pub struct Timing {
    /// The longest wait between two polls of a running step
    #[arg(long, env = "MACHINEOPS_POLL_INTERVAL", default_value = "15s", value_parser = duration)]
    pub poll_interval: Duration,
    /// How often an idle BMC or SSH server is read
    #[arg(long, env = "MACHINEOPS_HOST_POLL_INTERVAL", default_value = "1m", value_parser = duration)]
    pub host_poll_interval: Duration,
    /// How often an allocation that waits is looked at, besides on each change
    #[arg(long, env = "MACHINEOPS_ALLOCATION_RECHECK", default_value = "15s", value_parser = duration)]
    pub allocation_recheck: Duration,
    /// How often a class is looked at, besides on each change
    #[arg(long, env = "MACHINEOPS_CLASS_REFRESH", default_value = "5m", value_parser = duration)]
    pub class_refresh: Duration,
    /// The least time between two requests for a class's offerings, from 1s up
    #[arg(long, env = "MACHINEOPS_CLASS_MIN_REQUEUE", default_value = "10s", value_parser = second_or_more)]
    pub class_min_requeue: Duration,
    /// After how long a provider's step counts as stalled
    #[arg(long, env = "MACHINEOPS_STALL_THRESHOLD", default_value = "75m", value_parser = duration)]
    pub stall_threshold: Duration,
    /// The wait between two polls of a step that is stalled, or has lost its credential
    #[arg(long, env = "MACHINEOPS_STALLED_POLL_INTERVAL", default_value = "5m", value_parser = duration)]
    pub stalled_poll_interval: Duration,
    /// How long one call to a provider or a plugin may take. Keep --takeover-wait as long
    #[arg(long, env = "MACHINEOPS_PROVIDER_TIMEOUT", default_value = "1m", value_parser = duration)]
    pub provider_timeout: Duration,
    /// How long EC2, Azure or AWX may take to show what was made there. "Not found" proves nothing before that
    #[arg(long, env = "MACHINEOPS_SERVICE_LAG", default_value = "5m", value_parser = duration)]
    pub service_lag: Duration,
    /// How long a power, media or cluster step may take
    #[arg(long, env = "MACHINEOPS_STEP_TIMEOUT", default_value = "5m", value_parser = duration)]
    pub step_timeout: Duration,
    /// How long a host may take from power-on to the installer's first call
    #[arg(long, env = "MACHINEOPS_BOOT_TIMEOUT", default_value = "30m", value_parser = duration)]
    pub boot_timeout: Duration,
    /// How long a running installer may be silent
    #[arg(long, env = "MACHINEOPS_REPORT_TIMEOUT", default_value = "10m", value_parser = duration)]
    pub report_timeout: Duration,
    /// How long a host may take from power-on to a Ready Node
    #[arg(long, env = "MACHINEOPS_JOIN_TIMEOUT", default_value = "30m", value_parser = duration)]
    pub join_timeout: Duration,
    /// How long a system that was started by kexec may take to register its Node, before its power is cycled
    #[arg(long, env = "MACHINEOPS_KEXEC_TIMEOUT", default_value = "5m", value_parser = duration)]
    pub kexec_timeout: Duration,
    /// The life of a join token. It is renewed while the Node is awaited
    #[arg(long, env = "MACHINEOPS_JOIN_TOKEN_TTL", default_value = "15m", value_parser = duration)]
    pub join_token_ttl: Duration,
    /// The least time between two power-ons in one rack
    #[arg(long, env = "MACHINEOPS_RACK_POWER_ON_INTERVAL", default_value = "1s", value_parser = duration)]
    pub rack_power_on_interval: Duration,
    /// How often to look for orphans
    #[arg(long, env = "MACHINEOPS_ORPHAN_SWEEP_INTERVAL", default_value = "1h", value_parser = duration)]
    pub orphan_sweep_interval: Duration,
    /// How long the Lease lasts. A leader that cannot renew it stops after two thirds of that
    #[arg(long, env = "MACHINEOPS_LEADER_ELECT_LEASE_DURATION", default_value = "15s", value_parser = duration)]
    pub leader_elect_lease_duration: Duration,
    /// After a leader has vanished, how long to leave alone the hosts that it was changing
    #[arg(long, env = "MACHINEOPS_TAKEOVER_WAIT", default_value = "1m", value_parser = duration)]
    pub takeover_wait: Duration,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// `None` is switched off.
#[derive(Clone, Copy, Debug)]
pub struct BindAddress(pub Option<SocketAddr>);

impl BindAddress {
    /// The URL that others use: the one given, else this address if it is a single one.
    pub fn public_url(self, given: Option<&Url>, scheme: &str) -> Option<Url> {
        let address = self.0?;
        let own = || Url::parse(&format!("{scheme}://{address}")).ok().filter(|_| !address.ip().is_unspecified());
        given.cloned().or_else(own)
    }
}

fn bind_address(text: &str) -> Result<BindAddress, String> {
    if text == "0" {
        return Ok(BindAddress(None));
    }
    let full = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    let address = on_interface(text).or_else(|| full.to_socket_addrs().ok()?.next());
    let forms = "give IP:PORT, :PORT, INTERFACE:PORT for an interface that has an address, or 0 for none";
    address.map(|address| BindAddress(Some(address))).ok_or_else(|| forms.to_owned())
}

/// A pod cannot be told its address on a second network beforehand. IPv4 goes first.
fn on_interface(text: &str) -> Option<SocketAddr> {
    let (name, port) = text.rsplit_once(':')?;
    let own = if_addrs::get_if_addrs().ok()?.into_iter().filter(|it| it.name == name && !it.is_link_local());
    Some(SocketAddr::new(own.map(|it| it.ip()).min_by_key(IpAddr::is_ipv6)?, port.parse().ok()?))
}

fn base_url(text: &str) -> Result<Url, String> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none())
        .ok_or_else(|| "give an http:// or https:// URL with no query".to_owned())
}

fn https_url(text: &str) -> Result<Url, String> {
    let url = base_url(text)?;
    (url.scheme() == "https").then_some(url).ok_or_else(|| "reports carry user data: give an https:// URL".to_owned())
}

fn kind(text: &str) -> Result<GroupVersionKind, String> {
    match text.trim().split('/').collect::<Vec<_>>()[..] {
        [group, version, kind] => Ok(GroupVersionKind::gvk(group, version, kind)),
        [version, kind] => Ok(GroupVersionKind::gvk("", version, kind)),
        _ => Err("give GROUP/VERSION/KIND, such as karpenter.sh/v1/NodeClaim".to_owned()),
    }
}

fn plugin(text: &str) -> Result<(String, String), String> {
    let (name, address) = text.split_once('=').ok_or("give NAME=unix:///PATH or NAME=tcp://HOST:PORT")?;
    machineops_provider_sdk::check_name(name.trim()).map(|()| (name.trim().to_owned(), address.to_owned()))
}

fn second_or_more(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|given| given.as_secs() > 0).ok_or_else(|| "give 1s or more".to_owned())
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const LIMITS: std::ops::RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(720 * 3600);
    humantime::parse_duration(text)
        .ok()
        .filter(|duration| LIMITS.contains(duration))
        .ok_or_else(|| format!("{text:?} is not a duration from 10ms to 720h, such as 90s or 1h30m"))
}

/// For a field that has been checked.
pub(crate) fn duration_or(text: Option<&String>, minutes: u64) -> Duration {
    text.and_then(|text| duration(text).ok()).unwrap_or(Duration::from_secs(minutes * 60))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interface_gives_the_address_to_bind_and_to_publish() {
        let url = bind_address("lo:8090").unwrap().public_url(None, "http");
        assert_eq!(url.unwrap().as_str(), "http://127.0.0.1:8090/");
        assert_eq!(bind_address(":8090").unwrap().public_url(None, "http"), None);
    }
}
