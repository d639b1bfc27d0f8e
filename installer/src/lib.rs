//! Runs on a host and writes or erases its disk.

pub mod platform;
