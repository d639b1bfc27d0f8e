//! Checks all that an install depends on, from where the operator runs.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;
use kube::ResourceExt;
use machineops_crds::{BootstrapInput, Finding, Input, MachineClass, Management, Verdict};
use machineops_provider_sdk::{Action, ProviderError, reason};

use super::rights;
use crate::bootstrap::{cluster_info, settings};
use crate::engine::providers::cluster_error;
use crate::engine::target::TargetSource;
use crate::engine::{Context, conditions};
use crate::host::reach;
use crate::{class, media};

const NAMED_HOSTS: usize = 5;

fn finding(topic: impl Into<String>, verdict: Verdict, message: impl AsRef<str>) -> Finding {
    Finding { topic: topic.into(), verdict, message: conditions::cut(message.as_ref(), 2048).to_owned() }
}

fn outcome(topic: impl Into<String>, result: Result<String>) -> Finding {
    match result {
        Ok(fine) => finding(topic, Verdict::Works, fine),
        Err(error) => finding(topic, Verdict::Broken, cluster_error(error).message),
    }
}

pub async fn examine(ctx: &Context) -> Vec<Finding> {
    let mut classes = ctx.cache.classes.filter(|class| ctx.serves(class.site(), &class.spec.provider));
    classes.sort_by_key(|class| class.name_any());
    let (own_rights, cluster, joining, addresses, classes) = tokio::join!(
        own_rights(ctx),
        cluster(ctx),
        joining(ctx),
        addresses(ctx),
        join_all(classes.iter().map(|class| of_class(ctx, class)))
    );
    let mut findings = vec![operator(ctx), own_rights, outcome("cluster info", cluster), outcome("joining", joining)];
    findings.extend(addresses);
    let absent = ctx.providers.names().into_iter().filter_map(|name| ctx.providers.absence(name));
    findings.extend(absent.map(|why| finding("plugin", Verdict::Broken, format!("{why}. See its container's log"))));
    if classes.is_empty() {
        findings.push(finding("classes", Verdict::Warning, "there is no MachineClass yet: create one"));
    }
    findings.extend(classes.concat());
    findings.extend(hosts(ctx));
    findings
}

fn operator(ctx: &Context) -> Finding {
    let scope = [("Site", &ctx.options.site), ("the provider", &ctx.options.provider)];
    let scope: String =
        scope.into_iter().filter_map(|(kind, name)| Some(format!(", for {kind} {}", name.as_ref()?))).collect();
    let elsewhere = if ctx.target_source == TargetSource::Home { "" } else { ", with its Nodes in another cluster" };
    let own = format!("version {}{scope}{elsewhere}", env!("CARGO_PKG_VERSION"));
    let others = ctx.cache.sites.filter(|site| !ctx.serves_site(site.metadata.name.as_deref()));
    match (&ctx.options.site, others.first()) {
        _ if ctx.options.paused => {
            finding("operator", Verdict::Broken, format!("{own}. It is paused: remove --paused"))
        }
        (Some(site), _) if ctx.cache.sites.get(site).is_none() => finding(
            "operator",
            Verdict::Broken,
            format!("{own}, which does not exist: run `kubectl machine site init {site}`"),
        ),
        (None, Some(site)) => finding(
            "operator",
            Verdict::Warning,
            format!(
                "{own}. Site {0} has a cluster of its own: run `kubectl machine doctor --site {0}`",
                site.name_any()
            ),
        ),
        _ => finding("operator", Verdict::Works, own),
    }
}

async fn own_rights(ctx: &Context) -> Finding {
    const TOPIC: &str = "RBAC";
    match tokio::try_join!(rights::missing(ctx), rights::reads_foreign_secrets(ctx)) {
        Err(error) => outcome(TOPIC, Err(error)),
        Ok((missing, _)) if !missing.is_empty() => finding(
            TOPIC,
            Verdict::Broken,
            format!("the operator may not {}. Run `helm upgrade` to restore its roles", missing.join(", ")),
        ),
        Ok((_, true)) => finding(
            TOPIC,
            Verdict::Warning,
            "the operator may read the Secrets of kube-system. Run it under the chart's ServiceAccount",
        ),
        Ok((_, false)) => finding(TOPIC, Verdict::Works, "the operator has the rights that it needs"),
    }
}

async fn cluster(ctx: &Context) -> Result<String> {
    let info = cluster_info::read(&ctx.target, &ctx.options).await?;
    Ok(format!("Nodes join {} ({}), with DNS at {}", info.api_server, info.version, info.cluster_dns.join(", ")))
}

async fn joining(ctx: &Context) -> Result<String> {
    let group = &ctx.options.join_token_group;
    let bind = |role: &&str| {
        let name = role.rsplit(':').next().unwrap_or_default();
        format!("`kubectl create clusterrolebinding machineops-{name} --clusterrole {role} --group {group}`")
    };
    let fixes: Vec<_> = rights::missing_to_join(ctx).await?.iter().map(bind).collect();
    anyhow::ensure!(fixes.is_empty(), "a new Node would get no certificate: run {}", fixes.join(" and "));
    Ok("a join token gets its kubelet a certificate".to_owned())
}

async fn addresses(ctx: &Context) -> Vec<Finding> {
    let (Ok(installer), Ok(key)) = (ctx.installer(), ctx.key()) else {
        let message = "installs and erases will fail: set the chart's media.url and reports.url, or pass --installer";
        return if ctx.options.paused { Vec::new() } else { vec![finding("installer", Verdict::Warning, message)] };
    };
    let (media, reports) = installer.ping(key).await;
    vec![outcome("media URL", media), outcome("report URL", reports)]
}

async fn of_class(ctx: &Context, class: &MachineClass) -> Vec<Finding> {
    let (topic, name) = ("class", class.name_any());
    let fault = conditions::find(class.conditions(), "Ready").filter(|ready| ready.status != "True");
    let resolved = match (class::resolve(ctx, class, &class.spec.configuration_ref).await, fault) {
        (Err(error), _) => {
            return vec![finding(topic, Verdict::Broken, format!("{name}: {}", cluster_error(error).message))];
        }
        (_, Some(fault)) => return vec![finding(topic, Verdict::Broken, format!("{name}: {}", fault.message))],
        (Ok(resolved), None) => resolved,
    };
    let mut findings = vec![match &resolved.hosts {
        Some(hosts) if hosts.is_empty() => {
            let fix = "check its hostSelector, and run `kubectl machine host offer`";
            finding(topic, Verdict::Warning, format!("{name} has no Host that it may use: {fix}"))
        }
        Some(hosts) => {
            let free = hosts.iter().filter(|host| crate::host::is_free(host)).count();
            finding(topic, Verdict::Works, format!("{name} has {free} free of {} Hosts", hosts.len()))
        }
        None => finding(topic, Verdict::Works, format!("{name} is Ready")),
    }];
    let actions = ctx.providers.describe(&class.spec.provider).map(|it| &it.actions[..]).unwrap_or_default();
    let template = resolved.version.spec.template;
    let image = template.host.clone();
    if image.image.is_some()
        && (actions.contains(&Action::AttachInstaller) || actions.contains(&Action::StartInstaller))
    {
        let site = class.site().and_then(|name| ctx.cache.sites.get(name)).map(|site| site.spec.access.clone());
        let input = Input {
            host_image: image.image.clone(),
            host_image_checksum: image.image_checksum,
            image_pull_secret_ref: image.image_pull_secret_ref,
            bootstrap: Some(BootstrapInput { site: site.unwrap_or_default(), ..BootstrapInput::default() }),
            ..Input::default()
        };
        let verify = async {
            settings::check_template(&template, true)
                .map_err(|why| ProviderError::give_up(reason::INVALID_SPEC, why))?;
            ctx.images.verify(&media::image_source::locate(ctx, &input).await?).await
        };
        findings.push(match verify.await {
            Ok(_) => finding("image", Verdict::Works, format!("{} has its checksum", image.image.unwrap_or_default())),
            Err(error) => finding("image", Verdict::Broken, format!("{name}: {}", error.message)),
        });
    }
    findings
}

/// By the operator's last reading of each. Another login could lock a BMC's account.
fn hosts(ctx: &Context) -> Vec<Finding> {
    let mut hosts =
        ctx.cache.hosts.filter(|host| ctx.serves_host(host) && host.spec.management != Management::Unmanaged);
    hosts.sort_by_key(|host| host.name_any());
    let mut by_fault = BTreeMap::<_, Vec<_>>::new();
    for host in &hosts {
        let is_read = reach::main_condition(host, host.conditions()).is_some();
        let fault = reach::fault(host, host.conditions()).map(|fault| (fault.reason.as_str(), fault.message.as_str()));
        if let Some((reason, message)) = fault.or((!is_read).then_some(("Discovering", "it has not been read yet"))) {
            by_fault.entry(reason).or_default().push((host.name_any(), message));
        }
    }
    let answering = hosts.len() - by_fault.values().map(Vec::len).sum::<usize>();
    let mut findings = match (hosts.len(), answering) {
        (0, _) => vec![finding("hosts", Verdict::Warning, "there is no Host yet: run `kubectl machine host add`")],
        (_, 0) => Vec::new(),
        (all, _) => vec![finding("hosts", Verdict::Works, format!("{answering} of {all} answer"))],
    };
    for (reason, faulty) in by_fault {
        let names: Vec<_> = faulty.iter().take(NAMED_HOSTS).map(|(name, _)| name.as_str()).collect();
        let more = faulty.len().checked_sub(NAMED_HOSTS).filter(|more| *more > 0);
        let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
        let (first, message) = &faulty[0];
        let verdict = if reason == "Discovering" { Verdict::Warning } else { Verdict::Broken };
        let next = format!("See `kubectl machine describe host/{first}`");
        findings.push(finding("hosts", verdict, format!("{reason} on {}{more}: {message}. {next}", names.join(", "))));
    }
    findings
}
