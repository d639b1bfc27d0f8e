//! A strict Redfish service in front of a server.
