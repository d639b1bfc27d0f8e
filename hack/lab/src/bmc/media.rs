//! Virtual media.

use std::time::Duration;

use axum::http::header;
use url::Url;

use super::fault::Fault;
use super::parameters::Parameters;
use super::{Change, Host, Service, wire};

#[derive(Clone, Copy)]
pub enum Slot {
    Floppy,
    Cd,
}

impl Slot {
    /// In the order of the collection: a client that takes the first member gets the wrong one.
    pub const ALL: [Self; 2] = [Self::Floppy, Self::Cd];

    pub fn id(self) -> &'static str {
        match self {
            Self::Floppy => "Slot.3",
            Self::Cd => "Slot.8",
        }
    }

    pub fn media_types(self) -> [&'static str; 2] {
        match self {
            Self::Floppy => ["Floppy", "USBStick"],
            Self::Cd => ["CD", "DVD"],
        }
    }

    pub fn image(self, host: &mut Host) -> &mut Option<String> {
        match self {
            Self::Floppy => &mut host.floppy,
            Self::Cd => &mut host.cd,
        }
    }
}

pub fn image_client() -> anyhow::Result<reqwest::Client> {
    let tls = rustls::ClientConfig::builder_with_provider(wire::crypto())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .timeout(Duration::from_secs(10))
        .build()?)
}

pub async fn insert(service: &Service, slot: Slot, mut parameters: Parameters) -> Result<(), Fault> {
    let image: String = parameters.required("Image")?;
    if parameters.optional("Inserted")? == Some(false) {
        let message = "Inserted must be true.";
        return Err(Fault::bad_request("ActionParameterValueNotInList", message));
    }
    parameters.optional::<bool>("WriteProtected")?;
    parameters.one_of("TransferMethod", &["Stream"])?;
    parameters.one_of("TransferProtocolType", &["HTTP"])?;
    parameters.finish()?;

    // Real BMCs quote the URL in their errors too, so a client must take care where it shows them.
    probe(&service.image_client, &image).await.map_err(|cause| {
        let message = format!("The image at {image} cannot be mounted: {cause}.");
        Fault::bad_request("CouldNotEstablishConnection", message)
    })?;
    let mut state = service.state();
    let held = slot.image(&mut state.host);
    if held.is_some() {
        return Err(Fault::conflict("ResourceInUse", "The slot already holds an image."));
    }
    *held = Some(image);
    service.record(&mut state, Change::InsertMedia);
    Ok(())
}

pub fn eject(service: &Service, slot: Slot, parameters: Parameters) -> Result<(), Fault> {
    parameters.finish()?;
    let mut state = service.state();
    if slot.image(&mut state.host).take().is_none() {
        return Err(Fault::bad_request("NoOperation", "The slot is empty."));
    }
    service.record(&mut state, Change::EjectMedia);
    Ok(())
}

/// Checks that the image can be streamed.
async fn probe(client: &reqwest::Client, image: &str) -> Result<(), String> {
    let url = Url::parse(image).map_err(|error| error.to_string())?;
    let on_loopback = match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(url::Host::Domain("localhost")),
    };
    if url.scheme() != "http" || !on_loopback {
        return Err("the lab's BMC reads only http:// on loopback".into());
    }
    let reply = client.head(url).send().await.map_err(|_| "its server does not answer")?;
    if !reply.status().is_success() {
        return Err(format!("HEAD gave {}", reply.status()));
    }
    let text = |name| reply.headers().get(name).and_then(|value| value.to_str().ok());
    if text(header::CONTENT_LENGTH).is_none_or(|length| length == "0") {
        return Err("HEAD gave no Content-Length".into());
    }
    if text(header::ACCEPT_RANGES) != Some("bytes") {
        return Err("HEAD gave no Accept-Ranges: bytes".into());
    }
    Ok(())
}
