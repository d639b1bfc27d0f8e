//! The machineops.dev API types.
