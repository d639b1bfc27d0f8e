//! Scenarios: the real operator and plugin, against a real API server and simulated servers. Run them with `hack/test`.
#![expect(clippy::unwrap_used, reason = "a helper that cannot go on fails its test")]

mod api;
mod bad_input;
mod claims;
mod classes;
mod cloud_allocations;
mod cloud_operations;
mod configurations;
mod crashes;
mod dead_hardware;
mod deletion;
mod disks;
mod drains;
mod faults;
mod holds;
mod hosts;
mod installer_calls;
mod joins;
mod layers;
mod main_job;
mod manual;
mod operator;
mod plugins;
mod queue;
mod restore;
mod scopes;
mod services;
mod ssh;
mod stock_images;
mod support;
mod sushy;
mod user_data;
mod vendors;
mod vm;
