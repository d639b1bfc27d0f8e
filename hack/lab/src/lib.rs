//! A real control plane and simulated servers, for the demo and the tests.

mod balancer;
pub mod bench;
pub mod bmc;
pub mod boot_image;
mod chart;
mod control_plane;
mod disk;
mod fat;
pub mod faults;
mod folder;
pub mod hardware;
mod image_server;
mod lab;
mod manifests;
mod net;
mod observer;
mod operator;
mod process;
mod sample_image;
mod server;
pub mod services;
mod sim;
mod sushy;
pub mod vm;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use balancer::Balancer;
pub use chart::CHART;
pub use image_server::{ImageServer, ServedImage};
pub use lab::{Lab, LabConfig, Pace, Servers};
pub use observer::{Observer, Outage};
pub use operator::{Operator, Replica};
pub use sample_image::{image_without_loader, sample_image};
pub use server::Server;
pub use sim::{Kexec, Mood, SimHost, System, keygen};
pub use sushy::Sushy;

pub const OPERATOR_NAMESPACE: &str = "machineops-system";

/// The lab must still clean up after a test has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
