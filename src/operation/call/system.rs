//! What the steps on a running system need beyond their target, and what is checked there before the drain.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use machineops_crds::{ChosenDisk, SiteAccess, keys};
use machineops_install_protocol::{DiskHints, DiskIdentity, ImageSource};
use machineops_provider_sdk::{Action, Depth, Download, ProviderError, StepRequest, SystemDisk};

use super::{Caller, StepCall, unprepared};
use crate::engine::api;
use crate::engine::providers::cluster_error;
use crate::host::identity;
use crate::media::{self, image_source};
use crate::operation::parameters;
use crate::{class, config_map};

/// For the seed and the partition tables.
const DISK_MARGIN_BYTES: u64 = 4 << 20;

impl Caller<'_> {
    pub(super) async fn describe_work(&self, call: &StepCall, request: &mut StepRequest) -> Result<(), ProviderError> {
        let (ctx, spec, input) = (self.ctx, &self.operation.spec, &self.target.input);
        let Some(step) = self.target.current().filter(|_| *call == StepCall::Begin) else { return Ok(()) };
        request.time_limit = parameters::time_limit(step.name, spec, &ctx.options.timing);
        request.was_joined = input.was_joined;
        match request.action {
            Action::StageInstaller => {
                let files = || ctx.installer()?.boot_files(ctx.key()?, &request.operation.uid);
                let (url, files) = files().map_err(unprepared("InstallerMissing"))?;
                (request.installer_url, request.boot_files) = (Some(url), Some(files));
                if self.kind().installs() {
                    request.download = Some(download(image_source::locate(ctx, input).await?));
                }
            }
            Action::StartInstaller => {
                let (host, uid) = (self.live_host().await?, request.operation.uid.clone());
                let marked = api::edited(&host, |host| {
                    drop(host.annotations_mut().insert(keys::INSTALLER_STARTED_BY.into(), uid))
                });
                api::update(&ctx.api(), &host, &marked).await.map_err(cluster_error)?;
            }
            Action::UpgradeKubelet => {
                let url = parameters::download_url(spec).map(String::from).unwrap_or_default();
                request.download = Some(download(image_source::by_way_of(self.site().await?, &url)));
            }
            Action::Exec if let Some(script) = &input.script => {
                let mut data = config_map::read_again(ctx, script).await.map_err(cluster_error)?;
                request.script = data.remove(parameters::script_key(spec)).map(Into::into);
            }
            _ => {}
        }
        Ok(())
    }

    async fn site(&self) -> Result<SiteAccess, ProviderError> {
        let machine = self.target.machine_ref.as_ref().and_then(|name| self.ctx.cache.machines.get(name));
        let site = class::site(self.ctx, machine.as_ref().and_then(|machine| machine.site())).await;
        Ok(site.map_err(cluster_error)?.map(|site| site.spec.access).unwrap_or_default())
    }

    /// Every way to the Host leads to the machine that it stands for, and one of them shows that to be the Node.
    pub(super) async fn check_adoption(&self) -> Result<(), ProviderError> {
        let name = self.target.input.node.as_ref().map_or("", |node| &node.name);
        let node = Api::<Node>::all(self.ctx.target.clone()).get_opt(name).await.map_err(cluster_error)?;
        let wanted = node.as_ref().map(identity::of_node).unwrap_or_default();
        let (host, mut seen) = (self.live_host().await?, Vec::new());
        for provider in self.ctx.providers.reaching(&host) {
            let turn = self.checked_turn(&provider.name).await?;
            seen.push(self.ctx.providers.inventory(&turn, Depth::State).await?.identity);
        }
        if seen.iter().any(|identity| identity.is_same_machine(&wanted)) {
            return Ok(());
        }
        let seen = seen.pop().unwrap_or_default();
        let message = format!("Host {} ({seen}) is not Node {name} ({wanted}): correct its address", host.name_any());
        Err(ProviderError::give_up("NodeMismatch", message))
    }

    /// Foresees the installer's choice, since with no BMC its refusal would leave the server without a system.
    pub(super) async fn check_running_disks(
        &self,
        provider: &str,
        hints: &DiskHints,
        recorded: Option<ChosenDisk>,
        image_bytes: Option<u64>,
    ) -> Result<(), ProviderError> {
        let turn = self.checked_turn(provider).await?;
        let system = self.ctx.providers.inventory(&turn, Depth::Full).await?.system;
        let (disks, recorded) = (system.unwrap_or_default().disks, recorded.map(media::load_disk));
        let matches = |disk: &&SystemDisk| {
            let SystemDisk { serial, wwn, model, by_path, size_bytes, .. } = (*disk).clone();
            let identity = DiskIdentity { serial, wwn, model, by_path, size_bytes };
            disk.is_usable
                && hints.admit(&identity)
                && hints.rotational.is_none_or(|wanted| wanted == disk.rotational)
                && recorded.as_ref().is_none_or(|recorded| identity.is_recorded_as(recorded))
        };
        let (reason, problem) = match (&disks.iter().filter(matches).collect::<Vec<_>>()[..], image_bytes) {
            ([disk], Some(bytes)) if disk.size_bytes < bytes.saturating_add(DISK_MARGIN_BYTES) => (
                "RootDiskTooSmall",
                format!("the image needs {bytes} bytes, but {} has {}", disk.name, disk.size_bytes),
            ),
            ([disk], Some(_)) if disk.sector_bytes != 512 => (
                "RootDiskUnsupported",
                format!("{} has sectors of {} bytes, and images need 512", disk.name, disk.sector_bytes),
            ),
            ([root], Some(_)) if let Some(rival) = disks.iter().find(|it| it.has_seed && it.name != root.name) => {
                let message = format!(
                    "{} has a volume labelled CIDATA, which cloud-init could take for ours: relabel or erase it",
                    rival.name
                );
                return Err(ProviderError::give_up("SeedConflict", message));
            }
            ([_], _) => return Ok(()),
            ([], _) => ("RootDiskNotFound", "no fixed, writable disk is the root disk".to_owned()),
            (several, _) => ("RootDiskAmbiguous", format!("{} disks could be the root disk", several.len())),
        };
        let list = disks
            .iter()
            .take(32)
            .map(|it| format!("{} (serial {})", it.name, it.serial.as_deref().unwrap_or("unknown")));
        let message = format!("{problem}. Set spec.rootDisk: the host has {}", list.collect::<Vec<_>>().join(", "));
        Err(ProviderError::give_up(reason, message))
    }
}

fn download(ImageSource { url, authorization, proxy, no_proxy, ca_bundle, .. }: ImageSource) -> Download {
    let mut download = Download::default();
    (download.url, download.authorization, download.proxy) = (url, authorization, proxy);
    (download.no_proxy, download.ca_bundle) = (no_proxy, ca_bundle);
    download
}
