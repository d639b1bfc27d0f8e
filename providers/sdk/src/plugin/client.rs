//! The operator's side.

use std::error::Error;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tonic::transport::{self, Channel, ClientTlsConfig};
use tonic::{Code, ConnectError, Request, Response, Status};

use super::endpoint::{Address, causes, read_tls};
use super::proto::provider_client::ProviderClient;
use super::wire::Wire;
use super::{Endpoint, proto};
use crate::*;

const MOST_REPLY_BYTES: usize = 4 << 20;
/// Their words are stored in objects, so a plugin that raves must not make those too large to write.
const MOST_STORED_BYTES: usize = 64 << 10;

/// A provider that lives in another process. Whatever goes wrong on the way has the reason
/// [`reason::PLUGIN_UNAVAILABLE`], and is never final.
pub struct Plugin {
    link: Link,
    description: Description,
    has_capacity: bool,
}

impl Plugin {
    /// Asks the plugin what it is. Each call, this one too, is given up after `deadline`.
    pub async fn connect(endpoint: Endpoint, deadline: Duration) -> Result<Self, ProviderError> {
        let link = Link { endpoint, deadline, channel: Mutex::default() };
        let described =
            link.call("Describe", proto::DescribeRequest {}, |mut it, ask| async move { it.describe(ask).await });
        let (description, has_capacity) = link.understand(described.await?)?;
        Ok(Self { link, description, has_capacity })
    }

    fn step(&self, reply: proto::StepResponse) -> Result<Progress, ProviderError> {
        self.link.within_limit(&reply)?;
        self.link.understand::<Result<_, _>, _>(reply)?
    }
}

struct Link {
    endpoint: Endpoint,
    deadline: Duration,
    /// Dropped after each failure, so that the next connection reads the certificates again.
    channel: Mutex<Option<Channel>>,
}

impl Link {
    fn channel(&self) -> MutexGuard<'_, Option<Channel>> {
        crate::locks::lock(&self.channel)
    }

    fn trouble(&self, advice: Advice, what: &str) -> ProviderError {
        ProviderError::new(advice, reason::PLUGIN_UNAVAILABLE, format!("the plugin at {} {what}", self.endpoint))
    }

    fn down(&self, error: &(dyn Error + 'static)) -> ProviderError {
        self.trouble(Advice::Retry { after: None }, &format!("cannot be reached: {}", causes(error)))
    }

    async fn open(&self) -> Result<Channel, Box<dyn Error + Send + Sync>> {
        if let Some(channel) = self.channel().clone() {
            return Ok(channel);
        }
        let way = match &self.endpoint.0 {
            Address::Unix(_) => transport::Endpoint::from_shared(self.endpoint.to_string())?,
            Address::Tcp { authority, tls } => {
                let (authority_certificate, identity) = read_tls(tls)?;
                let tls = ClientTlsConfig::new().ca_certificate(authority_certificate).identity(identity);
                transport::Endpoint::from_shared(format!("https://{authority}"))?.tls_config(tls)?
            }
        };
        let channel = way.connect().await?;
        Ok(self.channel().insert(channel).clone())
    }

    /// `None` if the plugin does not have that call.
    async fn offer<Q, A, F>(
        &self,
        question: Q,
        rpc: impl FnOnce(ProviderClient<Channel>, Request<Q>) -> F,
    ) -> Result<Option<A>, ProviderError>
    where
        F: Future<Output = Result<Response<A>, Status>>,
    {
        let late = || self.trouble(Advice::Verify, &format!("did not answer within {:?}", self.deadline));
        let attempt = async {
            let channel = self.open().await.map_err(|error| self.down(&*error))?;
            let mut request = Request::new(question);
            request.set_timeout(self.deadline);
            match rpc(ProviderClient::new(channel).max_decoding_message_size(MOST_REPLY_BYTES), request).await {
                Ok(reply) => Ok(Some(reply.into_inner())),
                Err(status) if status.code() == Code::Unimplemented => Ok(None),
                Err(status)
                    if matches!(status.code(), Code::Cancelled | Code::DeadlineExceeded)
                        && status.message().contains("Timeout") =>
                {
                    Err(late())
                }
                Err(status) => {
                    let mut sources = std::iter::successors(status.source(), |error| (*error).source());
                    Err(match sources.find(|error| error.is::<ConnectError>()) {
                        Some(error) => self.down(error),
                        None if status.source().is_some() => {
                            self.trouble(Advice::Verify, &format!("broke off: {:.500}", status.message()))
                        }
                        // The words may be those of an exception, with whatever it had in hand.
                        None => self.trouble(Advice::Verify, &format!("failed with {:?}: see its log", status.code())),
                    })
                }
            }
        };
        let outcome = tokio::time::timeout(self.deadline, attempt).await.unwrap_or_else(|_| Err(late()));
        outcome.inspect_err(|_| *self.channel() = None)
    }

    async fn call<Q, A, F>(
        &self,
        name: &str,
        question: Q,
        rpc: impl FnOnce(ProviderClient<Channel>, Request<Q>) -> F,
    ) -> Result<A, ProviderError>
    where
        F: Future<Output = Result<Response<A>, Status>>,
    {
        self.offer(question, rpc).await?.ok_or_else(|| {
            let what = format!("has no call {name} of machineops.provider.v1: it is incomplete, or of another version");
            self.trouble(Advice::Retry { after: None }, &what)
        })
    }

    fn understand<T: Wire<W>, W>(&self, wire: W) -> Result<T, ProviderError> {
        T::receive(wire).map_err(|why| self.trouble(Advice::Verify, &format!("makes no sense: {why}")))
    }

    fn unless<T: Wire<W>, W>(&self, error: Option<proto::Error>, wire: W) -> Result<T, ProviderError> {
        match error {
            Some(error) => Err(self.understand(error)?),
            None => self.understand(wire),
        }
    }

    fn within_limit(&self, reply: &impl prost::Message) -> Result<(), ProviderError> {
        match reply.encoded_len() {
            ..=MOST_STORED_BYTES => Ok(()),
            size => Err(self.trouble(Advice::Verify, &format!("answered with {size} bytes, and the limit is 64 KiB"))),
        }
    }
}

fn resume(request: &StepRequest, checkpoint: &Checkpoint) -> proto::ResumeRequest {
    proto::ResumeRequest { step: request.clone().send(), checkpoint: checkpoint.0.clone() }
}

#[async_trait]
impl Provider for Plugin {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        self.has_capacity.then_some(self)
    }

    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation, ProviderError> {
        let question = proto::InventoryRequest { target: target.clone().send(), full: depth == Depth::Full };
        let reply = self.link.call("Inventory", question, |mut it, ask| async move { it.inventory(ask).await }).await?;
        self.link.within_limit(&reply)?;
        if reply.error.is_none() && reply.observation.is_none() {
            return Err(self.link.trouble(Advice::Verify, "makes no sense: an inventory has no observation"));
        }
        self.link.unless(reply.error, reply.observation)
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<(), ProviderError> {
        let question = proto::PreflightRequest { target: target.clone().send(), steps: steps.to_vec().send() };
        let reply = self.link.call("Preflight", question, |mut it, ask| async move { it.preflight(ask).await }).await?;
        reply.error.map_or(Ok(()), |error| Err(self.link.understand(error)?))
    }

    async fn check(&self, target: &Target) -> Result<Vec<Finding>, ProviderError> {
        let question = proto::CheckRequest { target: target.clone().send() };
        let reply =
            self.link.offer(question, |mut it, ask| async move { it.check(ask).await }).await?.unwrap_or_default();
        self.link.within_limit(&reply)?;
        self.link.unless(reply.error, reply.findings)
    }

    async fn access(&self, target: &Target, seed: &[u8; 32]) -> Result<Option<Access>, ProviderError> {
        let question = proto::AccessRequest { target: target.clone().send(), seed: seed.to_vec() };
        let reply =
            self.link.offer(question, |mut it, ask| async move { it.access(ask).await }).await?.unwrap_or_default();
        self.link.unless(reply.error, reply.access)
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress, ProviderError> {
        let question: proto::StepRequest = request.clone().send();
        self.step(self.link.call("Begin", question, |mut it, ask| async move { it.begin(ask).await }).await?)
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress, ProviderError> {
        self.step(
            self.link
                .call("Poll", resume(request, checkpoint), |mut it, ask| async move { it.poll(ask).await })
                .await?,
        )
    }

    async fn cancel(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress, ProviderError> {
        match self.link.offer(resume(request, checkpoint), |mut it, ask| async move { it.cancel(ask).await }).await? {
            Some(reply) => self.step(reply),
            None => run_to_end(self, request, checkpoint).await,
        }
    }

    async fn list_owned(&self, target: &Target, media_base: &str) -> Result<Vec<OwnedResource>, ProviderError> {
        let question = proto::ListOwnedRequest { target: target.clone().send(), media_base: media_base.to_owned() };
        let reply =
            self.link.call("ListOwned", question, |mut it, ask| async move { it.list_owned(ask).await }).await?;
        self.link.unless(reply.error, reply.owned)
    }
}

#[async_trait]
impl Capacity for Plugin {
    async fn resolve_class(&self, request: &ClassRequest) -> Result<Vec<Offering>, ProviderError> {
        let question: proto::ClassRequest = request.clone().send();
        let reply =
            self.link.call("ResolveClass", question, |mut it, ask| async move { it.resolve_class(ask).await }).await?;
        self.link.unless(reply.error, reply.offerings)
    }

    async fn list_instances(&self, request: &ClassRequest) -> Result<Vec<crate::Instance>, ProviderError> {
        let question: proto::ClassRequest = request.clone().send();
        let reply = self.link.offer(question, |mut it, ask| async move { it.list_instances(ask).await }).await?;
        let reply = reply.unwrap_or_default();
        self.link.unless(reply.error, reply.instances)
    }

    async fn plan(&self, request: &PlanRequest) -> Result<Plan, ProviderError> {
        let question: proto::PlanRequest = request.clone().send();
        let reply = self.link.call("Plan", question, |mut it, ask| async move { it.plan(ask).await }).await?;
        self.link.within_limit(&reply)?;
        self.link.unless(reply.error, reply.plan)
    }
}
