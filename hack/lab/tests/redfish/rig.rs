//! A simulated BMC in front of a server that only notes how it was booted.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use machineops_lab::bmc::{Bmc, BmcConfig, Profile};
use machineops_lab::hardware::{Boot, Hardware, Nameplate};
use machineops_provider_redfish::{Options, Redfish};
use machineops_provider_sdk::{
    Action, Advice, Connection, Credentials, Depth, Observation, Progress, Provider, ProviderError, RedfishConnection,
    StepRequest, Target, Trust, async_trait,
};
use tokio::net::TcpListener;
use uuid::Uuid;

pub const TICKET: &str = "5ecre7t1cke70123";

pub struct Server {
    nameplate: Nameplate,
    on: AtomicBool,
    boots: Mutex<Vec<Boot>>,
}

impl Server {
    pub fn new(serial: &str) -> Arc<Self> {
        let nameplate = Nameplate {
            manufacturer: "Acme".into(),
            model: "R1".into(),
            serial: serial.into(),
            uuid: Uuid::new_v4(),
            cpu_sockets: 2,
            cpu_threads: 64,
            memory_bytes: 3 << 29,
            mac: "02:00:00:ab:cd:ef".into(),
            disks: vec![("DISK1".into(), 1 << 40)],
        };
        Arc::new(Self { nameplate, on: false.into(), boots: Mutex::default() })
    }

    /// For each boot, the image in the drive and whether it went first.
    pub fn boots(&self) -> Vec<(Option<String>, bool)> {
        self.boots.lock().unwrap().iter().map(|boot| (boot.cd.clone(), boot.cd_first)).collect()
    }
}

#[async_trait]
impl Hardware for Server {
    fn nameplate(&self) -> Nameplate {
        self.nameplate.clone()
    }

    fn is_on(&self) -> bool {
        self.on.load(Ordering::SeqCst)
    }

    async fn power_on(&self, boot: Boot) -> anyhow::Result<()> {
        self.boots.lock().unwrap().push(boot);
        self.on.store(true, Ordering::SeqCst);
        Ok(())
    }

    async fn power_off(&self) {
        self.on.store(false, Ordering::SeqCst);
    }
}

pub struct Rig {
    pub server: Arc<Server>,
    pub bmc: Bmc,
    pub provider: Redfish,
    /// Serves `/ranged/*` as a BMC needs it, and `/plain/*` without Range support.
    pub media_base: String,
}

impl Rig {
    pub async fn start() -> Self {
        Self::with_power_delay(Duration::ZERO).await
    }

    pub async fn with(profile: Profile) -> Self {
        let rig = Self::start().await;
        rig.bmc.set_profile(profile);
        rig
    }

    pub async fn with_power_delay(power_delay: Duration) -> Self {
        let server = Server::new("SN1");
        let config = BmcConfig { power_delay, ..BmcConfig::default() };
        let bmc = Bmc::start(server.clone(), config).await.unwrap();
        let ranged = |headers: HeaderMap| async move {
            let status = if headers.contains_key("range") { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
            (status, [("accept-ranges", "bytes")], "image")
        };
        let media = Router::new()
            .route("/ranged/{name}", axum::routing::get(ranged))
            .route("/plain/{name}", axum::routing::get(|| async { "image" }));
        Self { server, bmc, provider: provider(), media_base: serve(media).await }
    }

    pub fn image(&self, name: &str) -> String {
        format!("{}/ranged/{name}.iso", self.media_base)
    }

    pub fn target(&self) -> Target {
        target(&self.bmc.url(), None, Trust::Fingerprint(self.bmc.fingerprint()))
    }

    pub fn request(&self, action: Action) -> StepRequest {
        request(action, self.target(), &self.image(TICKET))
    }

    pub async fn observe(&self, target: &Target) -> Result<Observation, ProviderError> {
        self.provider.inventory(target, Depth::State).await
    }

    pub async fn run(&self, action: Action) {
        self.drive(action, TICKET).await.unwrap();
    }

    /// Runs an action to its end, as the engine would.
    pub async fn drive(&self, action: Action, ticket: &str) -> Result<(), ProviderError> {
        let (request, unsure) = (request(action, self.target(), &self.image(ticket)), AtomicBool::new(false));
        let begin = || async {
            let mut request = request.clone();
            request.unsure = unsure.load(Ordering::SeqCst);
            let begun = self.provider.begin(&request).await;
            unsure.fetch_or(begun.as_ref().is_err_and(|error| error.advice == Advice::Verify), Ordering::SeqCst);
            begun
        };
        let mut progress = patiently(begin).await?;
        for _ in 0..1000 {
            let Progress::Running { checkpoint, .. } = progress.clone() else { break };
            tokio::time::sleep(Duration::from_millis(30)).await;
            progress = patiently(|| self.provider.poll(&request, &checkpoint)).await?;
        }
        assert_eq!(progress, Progress::Done, "{action:?}");
        Ok(())
    }
}

/// Calls again for as long as the errors advise it, within reason.
pub async fn patiently<T, F: Future<Output = Result<T, ProviderError>>>(
    call: impl Fn() -> F,
) -> Result<T, ProviderError> {
    for _ in 0..100 {
        match call().await {
            Err(error) if error.advice != Advice::GiveUp => tokio::time::sleep(Duration::from_millis(50)).await,
            result => return result,
        }
    }
    call().await
}

pub fn provider() -> Redfish {
    Redfish::new(Options::default()).unwrap()
}

pub fn target(url: &str, system: Option<&str>, trust: Trust) -> Target {
    let BmcConfig { username, password, .. } = BmcConfig::default();
    let values = [("username".into(), username.into()), ("password".into(), password.into())];
    let credentials = Credentials { source: "Secret lab/bmc".into(), version: "1".into(), values: values.into() };
    let connection = RedfishConnection::new(url, system.map(str::to_owned), trust);
    Target::new("host", Connection::Redfish(connection), credentials)
}

pub fn with_password(mut target: Target, password: &str) -> Target {
    target.credentials.values.insert("password".into(), password.into());
    target.credentials.version = format!("for {password}");
    target
}

pub fn request(action: Action, target: Target, image: &str) -> StepRequest {
    let mut request = StepRequest::new(action, target, "step");
    request.installer_url = Some(image.into());
    request
}

pub async fn preflight(provider: &Redfish, target: &Target, actions: &[Action]) -> Result<(), ProviderError> {
    let steps: Vec<_> = actions.iter().map(|action| StepRequest::new(*action, target.clone(), "step")).collect();
    provider.preflight(target, &steps).await
}

/// Serves plain HTTP on loopback until the test ends.
pub async fn serve(app: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

#[expect(deprecated, reason = "ring has no post-quantum algorithms")]
pub fn install_crypto() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
