//! A provider in another process, over gRPC. `proto/provider.proto` is the protocol.

mod client;
mod endpoint;
mod messages;
mod server;
mod wire;

pub use self::client::Plugin;
pub use self::endpoint::{Endpoint, EndpointError};
pub use self::server::serve;

#[allow(clippy::all, reason = "generated")]
mod proto {
    tonic::include_proto!("machineops.provider.v1");
}
