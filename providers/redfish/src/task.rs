//! Writes that the BMC carries out later. Only the resource shows success: a task can only tell of a failure sooner.

use std::time::Duration;

use machineops_provider_sdk::{Advice, Progress, reason};
use reqwest::StatusCode;

use crate::Result;
use crate::bmc::Bmc;
use crate::checkpoint::{Mark, Stage};
use crate::reply::Reply;

const FAILED: &[&str] = &["Exception", "Killed", "Cancelled", "Failed", "CompletedWithErrors"];
/// So that a checkpoint stays small, whatever links the BMC makes.
const MAX_LINK_BYTES: usize = 512;
/// A BMC may name a wait for the whole task, and the resource is often ready before.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// What to store after a write that was accepted, and has yet to show.
pub fn begun(bmc: &Bmc, stage: Stage, resource: Option<&str>, reply: &Reply) -> Progress {
    let link = reply.header("location").or(reply.body["@odata.id"].as_str());
    let task =
        link.filter(|_| reply.status == StatusCode::ACCEPTED).and_then(|link| bmc.transport.origin.path_of(link));
    let short = |link: &String| link.len() <= MAX_LINK_BYTES;
    Mark { stage, resource: resource.map(str::to_owned).filter(short), task: task.filter(short) }.running(pause(reply))
}

/// Goes on waiting, unless the task has failed.
pub async fn wait(bmc: &mut Bmc, mark: &Mark) -> Result<Progress> {
    let Some(link) = &mark.task else { return Ok(mark.running(None)) };
    let mut reply = bmc.read(link).await?;
    if let Some(job) = job_of(&reply).and_then(|job| bmc.transport.origin.path_of(job)) {
        reply = bmc.read(&job).await?;
    }
    if has_failed(&reply) {
        let problem = format!("reports that its task {link} failed: {}", reply.summary(&bmc.redactor));
        return Err(bmc.error(Advice::GiveUp, reason::REFUSED, problem));
    }
    Ok(mark.running(pause(&reply)))
}

pub fn job_of(task: &Reply) -> Option<&str> {
    task.argument_of("OperationTransitionedToJob")
}

/// A task that is missing may not exist yet, or may be gone, which says nothing of its outcome.
pub fn has_failed(task: &Reply) -> bool {
    let text = |keys: [&str; 2]| keys.into_iter().find_map(|key| task.body[key].as_str());
    match text(["TaskState", "JobState"]) {
        Some("Completed") => text(["TaskStatus", "JobStatus"]) == Some("Critical"),
        Some(state) => FAILED.contains(&state),
        // In the end, a task's monitor answers as the request itself would have.
        None => task.status == StatusCode::BAD_REQUEST && !task.is_busy(),
    }
}

fn pause(reply: &Reply) -> Option<Duration> {
    reply.retry_after().filter(|wait| !wait.is_zero()).map(|wait| wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use reqwest::Method;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_known_bad_end_is_a_failure() {
        for (status, body, failed) in [
            (202, json!({"TaskState": "New"}), false),
            (200, json!({"TaskState": "Downloading", "TaskStatus": "Critical"}), false),
            (200, json!({"TaskState": "Completed", "TaskStatus": "Warning"}), false),
            (200, json!({"TaskState": "Completed", "TaskStatus": "Critical"}), true),
            (200, json!({"TaskState": "Exception"}), true),
            (200, json!({"JobState": "CompletedWithErrors"}), true),
            (204, Value::Null, false),
            (404, Value::Null, false),
            (500, Value::Null, false),
            (400, json!({"error": {"code": "IDRAC.2.9.SYS518"}}), false),
            (400, json!({"error": {"message": "No"}}), true),
        ] {
            let (status, headers) = (StatusCode::from_u16(status).unwrap(), Default::default());
            let task = Reply { method: Method::GET, path: "/t".into(), status, headers, peer: None, body };
            assert_eq!(has_failed(&task), failed, "{status} {}", task.body);
        }
    }
}
