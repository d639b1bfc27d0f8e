//! What can be done for a Host, and what will not work, with nothing changed.

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use machineops_crds::{Finding, Host, MachineAllocation, MachineClass, Origin, Verdict};
use machineops_provider_sdk::{self as sdk, ProviderError};

use super::Caller;
use crate::engine::conditions::cut;
use crate::engine::connection;
use crate::engine::providers::cluster_error;
use crate::operation::{HostSetup, plan};

const MOST_FINDINGS: usize = 64;

impl Caller<'_> {
    pub(super) async fn check(&self) -> Result<Vec<Finding>, ProviderError> {
        let host = self.live_host().await?;
        let mut findings = Vec::new();
        for provider in self.ctx.providers.reaching(&host) {
            let found = async {
                let turn = self.checked_turn(&provider.name).await?;
                self.ctx.providers.in_time(&turn.name, "check", turn.provider.check(&turn.target)).await
            };
            match found.await {
                Ok(found) => findings.extend(found.iter().take(MOST_FINDINGS).map(store)),
                Err(error) if provider.connection == connection::main_kind(&host) => return Err(error),
                // The host may simply be off.
                Err(error) => {
                    findings.push(store(&sdk::Finding::new(&provider.name, sdk::Verdict::Warning, error.message)))
                }
            }
        }
        let can = |action| self.ctx.providers.reaching(&host).iter().any(|it| it.actions.contains(&action));
        if can(sdk::Action::Install) && !can(sdk::Action::AttachInstaller) {
            return Ok(findings);
        }
        let holder = host.spec.claim_ref.as_ref().and_then(|claim| self.ctx.cache.allocations.get(&claim.name));
        let setup = self.setup(&host, holder.as_deref()).await?;
        let installer = self.ctx.installer().map(|_| "the operator has one").map_err(|error| error.to_string());
        findings.push(outcome("installer", installer));
        let origin = Origin::of(holder.as_deref()).ok().flatten();
        findings.extend(match !host.has_bmc() || plan::present_origin(&host, origin).is_some() {
            true => of_running_system(&host, setup),
            false => [root_disk(&host, &setup), network(&host, &setup)],
        });
        Ok(findings)
    }

    /// For a free Host: under the class that it would fare worst in, of those that could claim it.
    async fn setup(&self, host: &Host, holder: Option<&MachineAllocation>) -> Result<HostSetup, ProviderError> {
        let could_claim = |class: &MachineClass| {
            let selector = class.spec.host_selector.clone().and_then(|it| Selector::try_from(it).ok());
            holder.is_none() && selector.is_some_and(|selector| selector.matches(host.labels()))
        };
        let classes = self.ctx.cache.classes.filter(could_claim);
        let setups = classes.iter().map(|class| HostSetup::in_class(host, class));
        match setups.min_by_key(|setup| setup.check_network(host).and(setup.check_root_disk()).is_ok()) {
            Some(setup) => Ok(setup),
            None => HostSetup::read(&self.ctx.home, host, holder).await.map_err(cluster_error),
        }
    }
}

/// What stops only a reimage is a warning, since a join and a reboot work all the same.
fn of_running_system(host: &Host, setup: HostSetup) -> [Finding; 2] {
    let warning = |topic: &str, message| Finding { topic: topic.into(), verdict: Verdict::Warning, message };
    let link = setup.known_network(host).map_or_else(|why| warning("network", why.message), |()| network(host, &setup));
    let disk = match HostSetup::known_root_disk(host) {
        Ok(Some(hints)) if host.spec.root_disk.is_none() => {
            outcome("root disk", Ok(&format!("its system is on the disk {}", serde_json::json!(hints))))
        }
        Ok(hints) => root_disk(host, &HostSetup { root_disk: hints, ..setup }),
        Err(why) => warning("root disk", why.message),
    };
    [disk, link]
}

fn network(host: &Host, setup: &HostSetup) -> Finding {
    let fine = if setup.network.is_some() { "its settings are valid" } else { "DHCP on every card" };
    match (setup.check_network(host), setup.unknown_card(host)) {
        (Ok(()), Some(mac)) => {
            let message = format!("the BMC does not list the card {mac}. If that is a slip, the installer never calls");
            Finding { topic: "network".into(), verdict: Verdict::Warning, message }
        }
        (result, _) => outcome("network", result.map(|()| fine)),
    }
}

fn store(finding: &sdk::Finding) -> Finding {
    let verdict = match finding.verdict {
        sdk::Verdict::Works => Verdict::Works,
        sdk::Verdict::Warning => Verdict::Warning,
        sdk::Verdict::Broken => Verdict::Broken,
    };
    Finding { topic: cut(&finding.topic, 64).into(), verdict, message: cut(&finding.message, 2048).into() }
}

fn outcome(topic: &str, result: Result<&str, String>) -> Finding {
    let verdict = if result.is_ok() { Verdict::Works } else { Verdict::Broken };
    Finding { topic: topic.into(), verdict, message: result.map_or_else(|why| why, Into::into) }
}

/// A BMC lists the drives behind a RAID volume one by one, so its count proves nothing.
fn root_disk(host: &Host, setup: &HostSetup) -> Finding {
    let inventory = host.status.as_ref().and_then(|status| status.inventory.as_ref());
    let count = inventory.map_or(0, |inventory| inventory.disks.len());
    if host.annotations().contains_key(machineops_crds::keys::ROOT_DISK) {
        outcome("root disk", setup.check_root_disk().map(|()| "it was recorded at the first install"))
    } else if setup.root_disk.is_some() {
        outcome("root disk", setup.check_root_disk().map(|()| "spec.rootDisk is valid"))
    } else if count == 1 {
        outcome("root disk", Ok("the BMC lists one disk"))
    } else {
        let message = format!("the BMC lists {count} disks. Unless the installer finds just one, set spec.rootDisk");
        Finding { topic: "root disk".into(), verdict: Verdict::Warning, message }
    }
}
