//! Scenarios: the real operator and plugin, against a real API server and simulated servers. Run them with `hack/test`.
#![expect(clippy::unwrap_used, reason = "a helper that cannot go on fails its test")]

mod api;
mod bad_input;
mod crashes;
mod drains;
mod faults;
mod hosts;
mod installer_calls;
mod main_job;
mod operator;
mod queue;
mod support;
mod user_data;
mod vm;
