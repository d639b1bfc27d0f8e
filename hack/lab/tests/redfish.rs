//! The Redfish provider against the simulator, and against small scripted services for what it never does.
#![cfg(test)]

#[path = "redfish"]
mod redfish {
    mod actions;
    mod checks;
    mod discovery;
    mod life;
    mod limits;
    mod quirks;
    mod rig;
    mod scripted;
    mod sessions;
    mod sharing;
    mod simulator;
    mod switches;
    mod trust;
}
