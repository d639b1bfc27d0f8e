//! The machineops operator and its kubectl plugin.
//!
//! Each controller has a folder: `gather.rs` reads the facts, `decide.rs` judges them with no client and no clock,
//! and `mod.rs` acts. `engine/` holds what they share.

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
mod names;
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
