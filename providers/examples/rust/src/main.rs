use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use machineops_provider_sdk::*;
use serde::{Deserialize, Serialize};

type Result<T, E = ProviderError> = std::result::Result<T, E>;

/// A make-believe cloud, in which each server is a file.
struct Example {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Server {
    owner: String,
    step: String,
    image: String,
    user_data: String,
    is_on: bool,
    ready_at: u64,
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn owner(target: &Target) -> Result<String> {
    Ok(target.instance()?.allocation_id.clone().unwrap_or_default())
}

/// It may have happened, so the next call is to look first.
fn unsure(error: impl ToString) -> ProviderError {
    ProviderError::verify(reason::UNREACHABLE, error.to_string())
}

impl Example {
    fn path(&self, target: &Target) -> PathBuf {
        self.folder.join(format!("{}.json", target.name))
    }

    /// A name proves nothing.
    fn own(&self, target: &Target) -> Result<Option<Server>> {
        if !self.path(target).try_exists().map_err(unsure)? {
            return Ok(None);
        }
        let server: Server = serde_json::from_slice(&fs::read(self.path(target)).map_err(unsure)?).map_err(unsure)?;
        Ok((server.owner == owner(target)?).then_some(server))
    }

    fn write(&self, target: &Target, server: &Server) -> Result<()> {
        let draft = self.path(target).with_extension("draft");
        fs::write(&draft, serde_json::to_vec(server).map_err(unsure)?).map_err(unsure)?;
        fs::rename(draft, self.path(target)).map_err(unsure)
    }

    fn order(&self, request: &StepRequest, old_image: String) -> Result<Progress> {
        let Some(user_data) = &request.user_data else { return Ok(Progress::NeedsUserData) };
        let server = Server {
            owner: owner(&request.target)?,
            step: request.step_id.clone(),
            image: request.image.clone().unwrap_or(old_image),
            user_data: user_data.expose_secret().to_owned(),
            is_on: true,
            ready_at: now() + 1,
        };
        self.write(&request.target, &server).map(|()| Progress::running("ordered"))
    }
}

#[async_trait]
impl Capacity for Example {
    async fn resolve_class(&self, _: &ClassRequest) -> Result<Vec<Offering>> {
        let mut offering = Offering::default();
        (offering.name, offering.instance_type, offering.available) = ("small".into(), "small".into(), Some(true));
        offering.capacity.insert("cpu".into(), "2".into());
        offering.valid_until = Some(SystemTime::now() + Duration::from_secs(3600));
        Ok(vec![offering])
    }

    async fn plan(&self, request: &PlanRequest) -> Result<Plan> {
        let mut plan = Plan::default();
        plan.provider_id = format!("example:///{}", request.host_name);
        Ok(plan)
    }
}

#[async_trait]
impl Provider for Example {
    fn describe(&self) -> Description {
        use Action::*;
        Description::new("Example", ConnectionKind::Instance, [Allocate, Replace, Release, PowerOn, PowerOff])
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }

    async fn inventory(&self, target: &Target, _: Depth) -> Result<Observation> {
        let mut seen = Observation::default();
        seen.power = if self.own(target)?.is_some_and(|it| it.is_on) { PowerState::On } else { PowerState::Off };
        Ok(seen)
    }

    async fn preflight(&self, _: &Target, _: &[StepRequest]) -> Result<()> {
        Ok(())
    }

    async fn list_owned(&self, target: &Target, _: &str) -> Result<Vec<OwnedResource>> {
        let resource = |server: Server| OwnedResource { id: target.name.clone(), native_id: Some(server.step) };
        Ok(self.own(target)?.map(resource).into_iter().collect())
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        let target = &request.target;
        match (request.action, self.own(target)?) {
            (Action::Release, None) => Ok(Progress::Done),
            (Action::Release, Some(_)) => fs::remove_file(self.path(target)).map(|()| Progress::Done).map_err(unsure),
            (Action::Allocate, None) if !self.path(target).exists() => self.order(request, String::new()),
            (_, None) => Err(ProviderError::give_up(reason::CONFLICT, format!("{} is not ours", target.name))),
            (Action::Replace, Some(old)) if old.step != request.step_id => self.order(request, old.image),
            // An earlier try has ordered it.
            (Action::Allocate | Action::Replace, Some(_)) => Ok(Progress::running("ordered")),
            (action, Some(server)) => {
                self.write(target, &Server { is_on: action == Action::PowerOn, ..server }).map(|()| Progress::Done)
            }
        }
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        let server = self.own(&request.target)?.ok_or(ProviderError::give_up("InstanceNotFound", "it is gone"))?;
        if now() < server.ready_at {
            return Ok(Progress::running(&checkpoint.0));
        }
        let mut report = Report::default();
        (report.native_id, report.image) = (Some(server.step), Some(server.image));
        (report.instance_type, report.owned) = (Some("small".into()), self.list_owned(&request.target, "").await?);
        Ok(Progress::Made(report.into()))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (Some(address), Some(folder)) = (env::args().nth(1), env::args().nth(2)) else {
        return Err("give unix:///PATH and a folder, or tcp://HOST:PORT, a folder, and a folder for TLS".into());
    };
    let endpoint = plugin::Endpoint::new(&address, env::args().nth(3).map(PathBuf::from).as_deref())?;
    // The files hold user data.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    Ok(plugin::serve(Example { folder: folder.into() }, &endpoint).await?)
}
