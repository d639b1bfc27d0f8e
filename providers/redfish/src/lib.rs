//! Drives servers through their BMC's Redfish service.
