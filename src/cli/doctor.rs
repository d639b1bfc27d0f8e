//! `doctor`: checks the CRDs from here, and has the operator check the rest from where it runs.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{DoctorRequest, Finding, MachineReview, MachineReviewSpec, MachineReviewStatus, Verdict};
use serde_json::{Value, json};

use super::terminal::{describe_error, say, say_findings};
use super::{output, preview};
use crate::options;

#[derive(Args)]
pub struct Arguments {
    /// Ask the operator of this Site
    #[arg(long)]
    site: Option<String>,
    /// How long an operator may take to take the question up
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = options::duration)]
    timeout: Duration,
}

fn finding(topic: &str, verdict: Verdict, message: String) -> Finding {
    Finding { topic: topic.to_owned(), verdict, message }
}

pub async fn run(client: &Client, Arguments { site, timeout }: Arguments, namespace: &str) -> Result<()> {
    let spec = MachineReviewSpec { doctor: Some(DoctorRequest { site_name: site }), ..MachineReviewSpec::default() };
    let mut findings = vec![crds(client).await?];
    match preview::ask(client, spec.clone(), timeout).await {
        Ok(Some(answer)) => findings.extend(answer.status.unwrap_or_default().findings),
        Ok(None) => {
            let message = format!("none has answered: see `kubectl get pods -n {namespace}`, and their logs");
            findings.push(finding("operator", Verdict::Broken, message));
        }
        Err(error) => findings.push(finding("operator", Verdict::Broken, describe_error(&error))),
    }
    say_findings(&findings);
    let mut broken: Vec<_> =
        findings.iter().filter(|it| it.verdict == Verdict::Broken).map(|it| it.topic.clone()).collect();
    broken.dedup();
    let status = Some(MachineReviewStatus { done: true, findings, ..MachineReviewStatus::default() });
    output::object(&MachineReview { status, ..MachineReview::new("doctor", spec) })?;
    ensure!(broken.is_empty(), "this needs mending: {}", broken.join(", "));
    say("Nothing is broken.");
    Ok(())
}

async fn crds(client: &Client) -> Result<Finding> {
    let (installed, mut faults) = (Api::<CustomResourceDefinition>::all(client.clone()), Vec::new());
    for wanted in machineops_crds::all() {
        let kind = &wanted.spec.names.kind;
        let schema = |crd: &CustomResourceDefinition| json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"].take();
        match installed.get_opt(&wanted.name_any()).await {
            Ok(Some(found)) if has_fields(&schema(&found), &schema(&wanted)) => {}
            Ok(Some(_)) => faults.push(format!("{kind} is out of date")),
            Ok(None) => faults.push(format!("{kind} is missing")),
            Err(kube::Error::Api(status)) if status.code == 403 => {
                return Ok(finding("CRDs", Verdict::Warning, "you may not read them".to_owned()));
            }
            Err(error) => return Err(error.into()),
        }
    }
    let fix = "run `machineops crds | kubectl apply --server-side --force-conflicts -f -`";
    Ok(match faults.is_empty() {
        true => finding("CRDs", Verdict::Works, "they have every field that this version knows".to_owned()),
        false => finding("CRDs", Verdict::Broken, format!("{}: {fix}", faults.join(", "))),
    })
}

/// The API server drops a field that its schema lacks.
fn has_fields(found: &Value, wanted: &Value) -> bool {
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    wanted.is_null()
        || (!found.is_null()
            && has_fields(&found["items"], &wanted["items"])
            && fields.all(|(name, field)| has_fields(&found["properties"][name], field)))
}
