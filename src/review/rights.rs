//! Asks the API servers what the operator, and a host with a join token, may do.

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::engine::Context;

/// Verbs and resources between spaces, their API group, and a namespace or none. A resource is `TYPE[/SUBRESOURCE][:NAME]`.
type Rule<'a> = (&'a str, &'a str, &'a str, &'a str);

const OURS: &str = "machineops.dev";
const LEASES: &str = "coordination.k8s.io";

fn attributes(rules: &[Rule]) -> Vec<ResourceAttributes> {
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let mut all = Vec::new();
    for (verbs, resources, group, namespace) in rules {
        for (verb, resource) in verbs.split(' ').flat_map(|verb| resources.split(' ').map(move |it| (verb, it))) {
            let (resource, name) = resource.split_once(':').unwrap_or((resource, ""));
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let [verb, resource, subresource, name, group, namespace] =
                [verb, resource, subresource, name, group, namespace].map(given);
            all.push(ResourceAttributes { verb, resource, subresource, name, group, namespace, ..Default::default() });
        }
    }
    all
}

fn spell(ResourceAttributes { verb, resource, subresource, name, namespace, .. }: &ResourceAttributes) -> String {
    let parts = [("", verb), (" ", resource), ("/", subresource), (" ", name), (" in ", namespace)];
    parts.into_iter().filter_map(|(before, part)| Some(format!("{before}{}", part.as_ref()?))).collect()
}

async fn denied<F>(rules: &[Rule<'_>], is_allowed: impl Fn(ResourceAttributes) -> F) -> Result<Vec<String>>
where
    F: Future<Output = Result<bool>>,
{
    let wanted = attributes(rules);
    let answers = try_join_all(wanted.clone().into_iter().map(is_allowed)).await?;
    Ok(wanted.iter().zip(answers).filter(|(_, is_allowed)| !is_allowed).map(|(it, _)| spell(it)).collect())
}

async fn may_i(client: Client, what: ResourceAttributes) -> Result<bool> {
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(what), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    Ok(Api::all(client).create(&PostParams::default(), &review).await?.status.is_some_and(|status| status.allowed))
}

/// What the operator needs and lacks. Watches are left out: without one it would not have started.
pub async fn missing(ctx: &Context) -> Result<Vec<String>> {
    let options = &ctx.options;
    let with_status = "hosts/status machines/status machineallocations/status machineclasses/status \
                       machineoperations/status machineconfigurations/status machineconfigurationversions/status \
                       machineoperationcredentials/status machinepools/status addresspools/status";
    let at_home = [
        ("patch", "hosts machineallocations machineconfigurations addresspools", OURS, ""),
        ("create patch delete", "machines machineoperations machineconfigurationversions", OURS, ""),
        ("create configure delete", "machineallocations", OURS, ""),
        ("use", "tenants", OURS, ""),
        ("allocate", "machines", OURS, ""),
        ("update", with_status, OURS, ""),
        ("create patch", "events", "events.k8s.io", "default"),
        ("get", "secrets", "", &options.credential_secret_namespace),
        ("get patch", "configmaps", "", &options.provider_config_namespace),
    ];
    let at_target = [
        ("get patch delete", "nodes", "", ""),
        ("list delete", "pods", "", ""),
        ("create", "pods/eviction", "", ""),
        ("create delete", "secrets", "", "kube-system"),
        ("get", "configmaps:kubelet-config services:kube-dns", "", "kube-system"),
        ("get", "configmaps:cluster-info configmaps:kube-root-ca.crt", "", "kube-public"),
        ("get", "leases", LEASES, "kube-node-lease"),
    ];
    let (at_home, at_target) = tokio::try_join!(
        denied(&at_home, |what| may_i(ctx.home.clone(), what)),
        denied(&at_target, |what| may_i(ctx.target.clone(), what))
    )?;
    Ok([at_home, at_target].concat())
}

/// Whether the operator may read Secrets that are none of its business.
pub async fn reads_foreign_secrets(ctx: &Context) -> Result<bool> {
    Ok(denied(&[("get", "secrets", "", "kube-system")], |what| may_i(ctx.target.clone(), what)).await?.is_empty())
}

/// The ClusterRoles whose rights a host with a join token lacks.
pub async fn missing_to_join(ctx: &Context) -> Result<Vec<&'static str>> {
    let roles = [
        ("system:node-bootstrapper", "certificatesigningrequests"),
        ("system:certificates.k8s.io:certificatesigningrequests:nodeclient", "certificatesigningrequests/nodeclient"),
    ];
    let groups = ctx.options.join_token_group.split(',').chain(["system:bootstrappers", "system:authenticated"]);
    let groups: Vec<_> = groups.map(str::to_owned).collect();
    let mut missing = Vec::new();
    for (role, resource) in roles {
        let resource_attributes = attributes(&[("create", resource, "certificates.k8s.io", "")]).pop();
        let spec = SubjectAccessReviewSpec { groups: Some(groups.clone()), resource_attributes, ..Default::default() };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer = Api::all(ctx.target.clone()).create(&PostParams::default(), &review).await?;
        if !answer.status.is_some_and(|status| status.allowed) {
            missing.push(role);
        }
    }
    Ok(missing)
}
