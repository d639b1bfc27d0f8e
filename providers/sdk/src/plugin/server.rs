//! The plugin's side.

use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tonic::{Request, Response, Status};

use super::endpoint::{Address, causes, read_tls};
use super::proto::provider_server::{self, ProviderServer};
use super::wire::Wire;
use super::{Endpoint, EndpointError, proto};
use crate::locks::Locks;
use crate::{Capacity, Checkpoint, Depth, Provider, ProviderError, StepRequest, async_trait};

/// Serves a provider as a plugin, until SIGTERM or SIGINT.
pub async fn serve(provider: impl Provider, endpoint: &Endpoint) -> Result<(), EndpointError> {
    crate::register(&provider).map_err(EndpointError)?;
    let provider = Arc::new(provider);
    let served = listen(Service { provider: provider.clone(), targets: Locks::default() }, &endpoint.0).await;
    provider.close().await;
    served.map_err(|error| EndpointError(format!("cannot serve at {endpoint}: {}", causes(&*error))))
}

async fn listen(service: Service, address: &Address) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let service = ProviderServer::new(service);
    match address {
        Address::Unix(path) => {
            let incoming = UnixListenerStream::new(bind(path).await?);
            Server::builder().serve_with_incoming_shutdown(service, incoming, stop).await?;
        }
        Address::Tcp { authority, tls } => {
            let (authority_certificate, identity) = read_tls(tls)?;
            let tls = ServerTlsConfig::new().identity(identity).client_ca_root(authority_certificate);
            let incoming = TcpIncoming::from(TcpListener::bind(authority).await?).with_nodelay(Some(true));
            Server::builder().tls_config(tls)?.serve_with_incoming_shutdown(service, incoming, stop).await?;
        }
    }
    Ok(())
}

/// A plugin that was killed leaves its socket behind.
async fn bind(path: &Path) -> io::Result<UnixListener> {
    let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
    if is_socket && UnixStream::connect(path).await.is_err() {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o660))?;
    Ok(listener)
}

struct Service {
    provider: Arc<dyn Provider>,
    /// The operator makes its next call for a target once the last is overdue, which may then still be running.
    targets: Locks,
}

type Reply<T> = Result<Response<T>, Status>;

fn read<T: Wire<W>, W>(wire: W) -> Result<T, Status> {
    T::receive(wire).map_err(Status::invalid_argument)
}

fn split<T: Wire<W>, W: Default>(result: Result<T, ProviderError>) -> (Option<proto::Error>, W) {
    result.map_or_else(|error| (Some(error.send()), W::default()), |value| (None, value.send()))
}

fn resumed(request: Request<proto::ResumeRequest>) -> Result<(StepRequest, Checkpoint), Status> {
    let proto::ResumeRequest { step, checkpoint } = request.into_inner();
    Ok((read(step)?, Checkpoint(checkpoint)))
}

impl Service {
    fn capacity(&self) -> Result<&dyn Capacity, Status> {
        self.provider.capacity().ok_or_else(|| Status::unimplemented("this provider makes no instances"))
    }
}

#[async_trait]
impl provider_server::Provider for Service {
    async fn describe(&self, _: Request<proto::DescribeRequest>) -> Reply<proto::Description> {
        Ok(Response::new((self.provider.describe(), self.provider.capacity().is_some()).send()))
    }

    async fn resolve_class(&self, request: Request<proto::ClassRequest>) -> Reply<proto::ClassResponse> {
        let (error, offerings) = split(self.capacity()?.resolve_class(&read(request.into_inner())?).await);
        Ok(proto::ClassResponse { error, offerings }.into())
    }

    async fn plan(&self, request: Request<proto::PlanRequest>) -> Reply<proto::PlanResponse> {
        let (error, plan) = split(self.capacity()?.plan(&read(request.into_inner())?).await);
        Ok(proto::PlanResponse { error, plan }.into())
    }

    async fn list_instances(&self, request: Request<proto::ClassRequest>) -> Reply<proto::ListInstancesResponse> {
        let (error, instances) = split(self.capacity()?.list_instances(&read(request.into_inner())?).await);
        Ok(proto::ListInstancesResponse { error, instances }.into())
    }

    async fn inventory(&self, request: Request<proto::InventoryRequest>) -> Reply<proto::InventoryResponse> {
        let proto::InventoryRequest { target, full } = request.into_inner();
        let (error, observation) =
            split(self.provider.inventory(&read(target)?, if full { Depth::Full } else { Depth::State }).await);
        Ok(proto::InventoryResponse { error, observation }.into())
    }

    async fn preflight(&self, request: Request<proto::PreflightRequest>) -> Reply<proto::PreflightResponse> {
        let proto::PreflightRequest { target, steps } = request.into_inner();
        let steps: Vec<_> = read(steps)?;
        Ok(proto::PreflightResponse { error: self.provider.preflight(&read(target)?, &steps).await.err().send() }
            .into())
    }

    async fn begin(&self, request: Request<proto::StepRequest>) -> Reply<proto::StepResponse> {
        let step: StepRequest = read(request.into_inner())?;
        let _turn = self.targets.acquire(&step.target.name).await;
        Ok(Response::new(self.provider.begin(&step).await.send()))
    }

    async fn poll(&self, request: Request<proto::ResumeRequest>) -> Reply<proto::StepResponse> {
        let (step, checkpoint) = resumed(request)?;
        let _turn = self.targets.acquire(&step.target.name).await;
        Ok(Response::new(self.provider.poll(&step, &checkpoint).await.send()))
    }

    async fn cancel(&self, request: Request<proto::ResumeRequest>) -> Reply<proto::StepResponse> {
        let (step, checkpoint) = resumed(request)?;
        let _turn = self.targets.acquire(&step.target.name).await;
        Ok(Response::new(self.provider.cancel(&step, &checkpoint).await.send()))
    }

    async fn list_owned(&self, request: Request<proto::ListOwnedRequest>) -> Reply<proto::ListOwnedResponse> {
        let proto::ListOwnedRequest { target, media_base } = request.into_inner();
        let (error, owned) = split(self.provider.list_owned(&read(target)?, &media_base).await);
        Ok(proto::ListOwnedResponse { error, owned }.into())
    }

    async fn check(&self, request: Request<proto::CheckRequest>) -> Reply<proto::CheckResponse> {
        let (error, findings) = split(self.provider.check(&read(request.into_inner().target)?).await);
        Ok(proto::CheckResponse { error, findings }.into())
    }

    async fn access(&self, request: Request<proto::AccessRequest>) -> Reply<proto::AccessResponse> {
        let proto::AccessRequest { target, seed } = request.into_inner();
        let seed = seed.try_into().map_err(|_| Status::invalid_argument("a seed has 32 bytes"))?;
        let (error, access) = split(self.provider.access(&read(target)?, &seed).await);
        Ok(proto::AccessResponse { error, access }.into())
    }
}
