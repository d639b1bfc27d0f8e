//! The machineops operator and its kubectl plugin.
//!
//! Each controller has a folder: `mod.rs` gathers facts and acts, and the files beside it decide, with no client and
//! no clock. `engine/` holds what they share.

mod address;
mod allocation;
pub mod bootstrap;
pub mod built_in;
mod class;
pub mod cli;
mod config_map;
mod configuration;
pub mod crd_yaml;
mod credential;
mod disruption;
mod engine;
mod feedback;
mod host;
mod machine;
mod media;
mod operation;
pub mod operator;
pub mod options;
mod orphans;
mod pool;
pub mod provider_test;
mod quantity;
mod repair;
mod review;
mod rollout;
mod tenant;
mod tls;
