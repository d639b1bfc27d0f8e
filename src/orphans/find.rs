//! Looks for orphans, and changes nothing. What exists is read first and its owner afterwards, so that something which
//! is just being made is never taken for one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use futures::{StreamExt, stream};
use kube::ResourceExt;
use machineops_crds::{
    Finding, Host, Machine, MachineAllocation, MachineClass, MachineOperation, Management, OperationPhase, OrphanKind,
    Step, Verdict, keys,
};
use machineops_provider_sdk::{Action, Connection, InstanceConnection, OwnedResource, Target};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::remove::Removal;
use crate::bootstrap::token;
use crate::engine::api::label;
use crate::engine::{Context, api, conditions, providers};
use crate::host::reach;
use crate::names::is_label_value;
use crate::{allocation, class};

const HOSTS_AT_ONCE: usize = 16;
const MOST_GAPS: usize = 100;

pub struct Found {
    pub kind: OrphanKind,
    pub name: String,
    pub detail: String,
    /// Or why it is never removed.
    pub removal: Result<Removal, String>,
}

pub async fn all(ctx: &Context) -> (Vec<Found>, Vec<Finding>) {
    let mut parts = vec![("claims".to_owned(), claims(ctx).await), ("join tokens".to_owned(), tokens(ctx).await)];
    for class in
        ctx.cache.classes.filter(|it| it.spec.host_selector.is_none() && ctx.serves(it.site(), &it.spec.provider))
    {
        parts.push((format!("the instances of MachineClass {}", class.name_any()), instances(ctx, &class).await));
    }
    let hosts = ctx.cache.hosts.filter(|host| ctx.serves_host(host) && host.spec.management != Management::Unmanaged);
    let looks: Vec<_> = hosts
        .into_iter()
        .map(|host| async move { (format!("the media of Host {}", host.name_any()), media(ctx, &host).await) })
        .collect();
    parts.extend(stream::iter(looks).buffer_unordered(HOSTS_AT_ONCE).collect::<Vec<_>>().await);
    // Two classes may see the same instance.
    let (mut found, mut gaps) = (BTreeMap::new(), Vec::new());
    for (topic, part) in parts {
        match part {
            Ok(some) => found.extend(some.into_iter().map(|it| ((it.kind, it.name.clone()), it))),
            Err(error) => {
                let message = conditions::cut(&format!("{error:#}"), 512).to_owned();
                gaps.push(Finding { topic, verdict: Verdict::Warning, message });
            }
        }
    }
    gaps.truncate(MOST_GAPS);
    (found.into_values().collect(), gaps)
}

fn if_managed(host: &Host, removal: Removal) -> Result<Removal, String> {
    match host.spec.management {
        Management::Managed => Ok(removal),
        other => Err(format!("its Host is {other:?}")),
    }
}

async fn is_held(ctx: &Context, id: &str) -> Result<bool> {
    let holders = api::labelled::<MachineAllocation>(&ctx.api(), keys::ALLOCATION_ID, id).await?;
    Ok(holders.iter().any(|holder| !conditions::is_true(holder.conditions(), "Released")))
}

async fn has_machine(ctx: &Context, id: &str) -> Result<bool> {
    Ok(!api::labelled::<Machine>(&ctx.api(), keys::ALLOCATION_ID, id).await?.is_empty())
}

/// A sweep can take minutes, in which a restore may have brought its owner back.
pub async fn check_still_unowned(ctx: &Context, id: &str) -> Result<()> {
    ensure!(!is_held(ctx, id).await? && !has_machine(ctx, id).await?, "its allocation or its Machine has come back");
    Ok(())
}

fn held_in_cache(ctx: &Context) -> BTreeSet<String> {
    let open = ctx.cache.allocations.filter(|it| !it.finalizers().is_empty());
    open.iter().filter_map(|it| Some(it.id()?.to_owned())).collect()
}

async fn claims(ctx: &Context) -> Result<Vec<Found>> {
    let (mut found, held) = (Vec::new(), held_in_cache(ctx));
    for host in ctx.cache.hosts.filter(|host| ctx.serves_host(host)) {
        let Some(claim) = host.spec.claim_ref.as_ref().filter(|claim| !held.contains(&claim.id)) else { continue };
        if is_held(ctx, &claim.id).await? {
            continue;
        }
        found.push(Found {
            kind: OrphanKind::Claim,
            name: host.name_any(),
            detail: format!("it is claimed by the allocation {}, which does not exist", claim.name),
            removal: match has_machine(ctx, &claim.id).await? {
                true => Err("its Machine exists: restore the allocation".to_owned()),
                false => if_managed(&host, Removal::Claim(host.clone())),
            },
        });
    }
    Ok(found)
}

/// The operator may not list Secrets there, so it asks for the tokens of the operations that it knows of.
async fn tokens(ctx: &Context) -> Result<Vec<Found>> {
    let ended =
        ctx.cache.operations.filter(|it| it.is_finished() && it.target().is_some_and(|it| it.plans(Step::RevokeToken)));
    let mut suspects: BTreeMap<_, _> = ended.iter().filter_map(|it| Some((it.uid()?, it.name_any()))).collect();
    let open: BTreeSet<_> =
        ctx.cache.operations.filter(|it| !it.is_finished()).iter().filter_map(|it| it.uid()).collect();
    // A Node names the operation that installed it, which may have been deleted by force.
    for node in ctx.cache.nodes.all() {
        if let Some(uid) = label(&*node, keys::OPERATION_UID).filter(|uid| !open.contains(*uid)) {
            suspects.entry(uid.to_owned()).or_insert(format!("that installed Node {}", node.name_any()));
        }
    }
    let mut found = Vec::new();
    for (uid, operation) in suspects {
        if let Some(name) = token::left_of(ctx, &uid).await? {
            let detail = format!("it is the join token of the operation {operation}, which has ended");
            found.push(Found { kind: OrphanKind::Token, name, detail, removal: Ok(Removal::Token(uid)) });
        }
    }
    Ok(found)
}

async fn instances(ctx: &Context, class: &MachineClass) -> Result<Vec<Found>> {
    let (provider, resolved) = (&class.spec.provider, class::resolve(ctx, class, &class.spec.configuration_ref).await?);
    let mut request = class::request(class, &resolved);
    request.installation = Some(ctx.key()?.installation());
    let listed = ctx
        .providers
        .in_time(provider, "list_instances", ctx.providers.capacity(provider)?.list_instances(&request))
        .await?;
    let (mut found, held) = (Vec::new(), held_in_cache(ctx));
    for instance in listed.into_iter().filter(|instance| !held.contains(&instance.allocation_id)) {
        let id = &instance.allocation_id;
        if !is_label_value(id) {
            return Err(anyhow!("{} is marked with no allocation's ID", instance.provider_id));
        }
        if is_held(ctx, id).await? {
            continue;
        }
        // The operator names a Machine, and so its Node, for its allocation.
        let ending = format!("-{}", allocation::shortened(id));
        let runs_node = !ctx.cache.nodes.filter(|node| node.name_any().ends_with(&ending)).is_empty();
        let mut connection = InstanceConnection::default();
        (connection.provider_id, connection.allocation_id) = (Some(instance.provider_id.clone()), Some(id.clone()));
        (connection.first_provider_id, connection.site) = (connection.provider_id.clone(), request.site.clone());
        let target = Target::new(id.clone(), Connection::Instance(connection), request.credentials.clone());
        found.push(Found {
            kind: OrphanKind::Instance,
            detail: format!("{provider} has it for the allocation with the ID {id}, which does not exist"),
            removal: match runs_node || has_machine(ctx, id).await? {
                true => Err("its Node or its Machine exists: restore the allocation, or delete those".to_owned()),
                false => Ok(Removal::Instance { provider: provider.clone(), target: target.into() }),
            },
            name: instance.provider_id,
        });
    }
    Ok(found)
}

async fn media(ctx: &Context, host: &Arc<Host>) -> Result<Vec<Found>> {
    let provider = ctx.providers.reaching(host).into_iter().find(|it| it.actions.contains(&Action::DetachInstaller));
    let (Some(provider), Ok(installer)) = (provider, ctx.installer()) else { return Ok(Vec::new()) };
    if let Some(fault) = reach::fault(host, host.conditions()) {
        return Err(anyhow!("{}", fault.message));
    }
    let turn = providers::turn(ctx, &provider.name, host).await?;
    let listed = turn.provider.list_owned(&turn.target, installer.media_base());
    let owned = ctx.providers.in_time(&turn.name, "list_owned", listed).await?;
    drop(turn);
    if owned.is_empty() {
        return Ok(Vec::new());
    }
    let operations =
        api::labelled::<MachineOperation>(&ctx.api(), keys::HOST_UID, &host.uid().unwrap_or_default()).await?;
    if operations.iter().any(|it| it.phase() == OperationPhase::InProgress) {
        return Ok(Vec::new());
    }
    let key = ctx.key()?;
    // Two installations may share a media address. Only our key gives these URLs.
    let urls: Vec<_> = operations.iter().filter_map(|it| Some(installer.media_url(key, &it.uid()?))).collect();
    let describe = |it: OwnedResource| {
        let url = urls.iter().find(|url| it.native_id == Some(hex::encode(&Sha256::digest(url.expose_secret())[..8])));
        Found {
            kind: OrphanKind::Media,
            name: format!("{} {}", host.name_any(), it.id),
            detail: "a boot image is attached, and no operation is running".to_owned(),
            removal: match url.cloned() {
                Some(url) => {
                    if_managed(host, Removal::Media { host: host.name_any(), provider: provider.name.clone(), url })
                }
                None => Err("no operation shows it to be this installation's: eject it at the BMC".to_owned()),
            },
        }
    };
    Ok(owned.into_iter().map(describe).collect())
}
