//! An insert that is carried out after its reply.

use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::time::Instant;

use super::Quirk::*;
use super::fault::Fault;
use super::state::State;

const MONITORS: &str = "/redfish/v1/TaskService/TaskMonitors/";
const JOBS: &str = "/redfish/v1/JobService/Jobs/";
/// It goes by reads, so that a client meets each stage however slow the machine is.
const READS: usize = 2;
/// For a client that does not read it.
const LONGEST: Duration = Duration::from_secs(2);

pub struct Task {
    slot: usize,
    /// Until it is in the slot.
    pub image: Option<String>,
    reads: usize,
    begun: Instant,
}

/// Returns its monitor.
pub fn begin(state: &mut State, host: usize, slot: usize, image: String) -> String {
    state.switches.meets(InsertIsTask);
    state.hosts[host].task = Some(Task { slot, image: Some(image), reads: 0, begun: Instant::now() });
    format!("{MONITORS}{host}")
}

pub fn accepted(monitor: String) -> Response {
    let headers = [(header::LOCATION, monitor), (header::RETRY_AFTER, "Thu, 01 Jan 2015 00:00:00 GMT".into())];
    (StatusCode::ACCEPTED, headers, Json(json!({"TaskState": "New"}))).into_response()
}

pub fn carry_on(state: &mut State) {
    for host in &mut state.hosts {
        if let Some(task) = host.task.as_mut().filter(|task| task.reads >= READS || task.begun.elapsed() >= LONGEST)
            && let Some(image) = task.image.take().filter(|_| !state.switches.has(TaskFails))
        {
            host.slots[task.slot].image = Some(image);
        }
    }
}

pub fn read(state: &mut State, path: &str) -> Option<Result<Response, Fault>> {
    let (number, switches) = (path.strip_prefix(MONITORS).or(path.strip_prefix(JOBS))?, &state.switches);
    let task = state.hosts.get_mut(number.parse::<usize>().ok()?)?.task.as_mut()?;
    let is_job = path.starts_with(JOBS);
    task.reads += usize::from(!is_job);
    let (state_key, status_key) = if is_job { ("JobState", "JobStatus") } else { ("TaskState", "TaskStatus") };
    let body = if task.reads == 1 && switches.meets(TaskAppearsLate) {
        return Some(Err(Fault::not_found(path)));
    } else if switches.meets(TaskVanishes) {
        return Some(if task.reads == 1 {
            Ok(StatusCode::NO_CONTENT.into_response())
        } else {
            Err(Fault::not_found(path))
        });
    } else if !is_job && switches.meets(TaskBecomesJob) {
        let moved =
            json!({"MessageId": "Update.1.0.OperationTransitionedToJob", "MessageArgs": [format!("{JOBS}{number}")]});
        json!({"TaskState": "Completed", "TaskStatus": "OK", "Messages": [moved]})
    } else if task.image.is_some() {
        json!({state_key: if task.reads == 1 { "New" } else { "Running" }})
    } else if switches.meets(TaskFails) {
        json!({state_key: "Completed", status_key: "Critical", "Messages": [{"Message": "The share cannot be mounted."}]})
    } else {
        json!({state_key: "Completed", status_key: "OK"})
    };
    Some(Ok(Json(body).into_response()))
}
