//! A BMC's replies and event streams.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| machineops_provider_redfish::fuzzing::read_reply(bytes));
