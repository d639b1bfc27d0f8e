//! The machineops operator and its kubectl plugin.
//!
//! Each controller has a folder: `mod.rs` gathers facts and acts, and the files beside it decide, with no client and
//! no clock. `engine/` holds what they share.

mod allocation;
pub mod bootstrap;
pub mod built_in;
mod class;
pub mod cli;
mod config_map;
mod configuration;
pub mod crd_yaml;
mod credential;
mod engine;
mod host;
mod machine;
mod media;
mod operation;
pub mod operator;
pub mod options;
pub mod provider_test;
mod quantity;
mod review;
mod tls;
