//! A real control plane and simulated servers, for the demo and the tests.

pub mod bmc;
pub mod hardware;
pub mod vm;
