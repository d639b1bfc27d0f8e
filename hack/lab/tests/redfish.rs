//! The Redfish provider against the simulator, and against small scripted services for what it never does.
#![cfg(test)]

#[path = "redfish"]
mod redfish {
    mod actions;
    mod discovery;
    mod quirks;
    mod rig;
    mod scripted;
    mod sessions;
    mod simulator;
    mod trust;
}
