//! Servers that are reached over SSH. Each runs a real sshd, shut into the lab's folder.

mod adopt;
mod connections;
mod exec;
mod join;
mod reimage;
mod tend;
