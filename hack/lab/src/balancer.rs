//! Stands in for the chart's Services: each connection goes to the first replica that takes it.

use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Stops on drop.
#[must_use = "dropping it closes its ports"]
pub struct Balancer {
    pub(crate) _tasks: JoinSet<()>,
}

pub(crate) async fn serve(listener: TcpListener, backends: Vec<SocketAddr>) {
    let mut connections = JoinSet::new();
    while let Ok((mut caller, _)) = listener.accept().await {
        if let Ok(mut replica) = TcpStream::connect(&backends[..]).await {
            connections.spawn(async move { tokio::io::copy_bidirectional(&mut caller, &mut replica).await });
        }
    }
}
