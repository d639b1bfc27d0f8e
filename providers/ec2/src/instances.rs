//! Finding instances and volumes, and proving whose they are.

use machineops_provider_sdk::web::{ALLOCATION_TAG, INSTALLATION_TAG, STEP_TAG};
use machineops_provider_sdk::{self as sdk, OwnedResource, PowerState, ProviderError, reason};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::api::{Api, Parameters, Set};

/// `aws:///ZONE/INSTANCE`, as Kubernetes has it.
pub struct ProviderId {
    pub region: String,
    pub instance: String,
}

impl ProviderId {
    /// Stands for the instance until EC2 has named it.
    pub const PLANNED: &str = "planned";

    pub fn spell(zone: &str, instance: &str) -> String {
        format!("aws:///{zone}/{instance}")
    }

    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let (zone, instance) = text.trim().strip_prefix("aws:///")?.split_once('/')?;
            // A zone's name starts with its region's, which ends with its first number.
            let digits = zone.find(|c: char| c.is_ascii_digit())?;
            let end = zone[digits..].find(|c: char| !c.is_ascii_digit()).map_or(zone.len(), |length| digits + length);
            // A filter would take `*` and `?` for wildcards.
            let is_id = instance.strip_prefix("i-").is_some_and(|it| it.chars().all(|c| c.is_ascii_hexdigit()));
            (is_id || instance == Self::PLANNED)
                .then(|| Self { region: zone[..end].to_owned(), instance: instance.to_owned() })
        };
        read().ok_or_else(|| {
            ProviderError::invalid(format!("the provider ID {text:.100?} is not of the form aws:///ZONE/i-…"))
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    pub instances_set: Set<Instance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub instance_id: String,
    pub image_id: String,
    pub instance_type: String,
    instance_state: State,
    pub state_reason: Option<StateReason>,
    pub placement: Placement,
    instance_lifecycle: Option<String>,
    client_token: Option<String>,
    #[serde(default)]
    tag_set: Set<Tag>,
}

#[derive(Deserialize)]
struct State {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StateReason {
    pub code: String,
    pub message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub availability_zone: String,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub volume_id: String,
    pub status: String,
    #[serde(default)]
    attachment_set: Set<Attachment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    instance_id: Option<String>,
}

pub fn client_token(step_id: &str) -> String {
    hex::encode(Sha256::digest(step_id))
}

impl Instance {
    pub fn state(&self) -> &str {
        &self.instance_state.name
    }

    pub fn is_gone(&self) -> bool {
        self.state() == "terminated"
    }

    pub fn is_spot(&self) -> bool {
        self.instance_lifecycle.as_deref() == Some("spot")
    }

    pub fn power(&self) -> PowerState {
        match self.state() {
            "running" => PowerState::On,
            "stopped" | "terminated" => PowerState::Off,
            _ => PowerState::Unknown,
        }
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tag_set.item.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }

    /// Tags are copied by "launch more like this" and by a restore. The client token is not.
    fn belongs_to(&self, allocation_id: &str) -> bool {
        let token = self.tag(STEP_TAG).map(client_token);
        self.tag(ALLOCATION_TAG) == Some(allocation_id) && token.is_some() && token == self.client_token
    }
}

impl Volume {
    pub fn is_attached_to(&self, instance: &Instance) -> bool {
        self.attachment_set.item.iter().any(|it| it.instance_id.as_ref() == Some(&instance.instance_id))
    }
}

async fn matching(api: &Api, filter: &str, value: &str) -> Result<Vec<Instance>> {
    let found: Vec<Reservation> = api.describe("DescribeInstances", &Parameters::filter(filter, [value])).await?;
    Ok(found.into_iter().flat_map(|reservation| reservation.instances_set.item).collect())
}

pub async fn of_installation(api: &Api, installation: &str) -> Result<Vec<sdk::Instance>> {
    let tagged = matching(api, &format!("tag:{INSTALLATION_TAG}"), installation).await?;
    let own = tagged.iter().filter(|it| !it.is_gone() && it.tag(INSTALLATION_TAG) == Some(installation));
    let describe = |instance: &Instance| {
        let allocation_id = instance.tag(ALLOCATION_TAG).filter(|id| instance.belongs_to(id))?.to_owned();
        let provider_id = ProviderId::spell(&instance.placement.availability_zone, &instance.instance_id);
        Some(sdk::Instance { provider_id, allocation_id })
    };
    Ok(own.filter_map(describe).collect())
}

/// Those of one Machine.
pub struct Instances {
    pub api: Api,
    pub id: ProviderId,
    pub allocation_id: Option<String>,
}

impl Instances {
    /// With those that were terminated within about the last hour.
    pub async fn owned(&self) -> Result<Vec<Instance>> {
        let Some(id) = &self.allocation_id else { return Ok(Vec::new()) };
        let tagged = matching(&self.api, &format!("tag:{ALLOCATION_TAG}"), id).await?;
        Ok(tagged.into_iter().filter(|instance| instance.belongs_to(id)).collect())
    }

    /// The one in the provider ID.
    pub async fn named(&self) -> Result<Option<Instance>> {
        self.by_id(&self.id.instance).await
    }

    /// An error if it is there, and not provably ours.
    pub async fn by_id(&self, instance_id: &str) -> Result<Option<Instance>> {
        let mut found = matching(&self.api, "instance-id", instance_id).await?;
        found.retain(|instance| instance.instance_id == instance_id);
        match (found.pop(), &self.allocation_id) {
            (Some(instance), Some(id)) if !instance.belongs_to(id) && !instance.is_gone() => {
                let message =
                    format!("{} was not launched for this allocation, or has lost our tags", instance.instance_id);
                Err(ProviderError::give_up(reason::CONFLICT, message))
            }
            (instance, _) => Ok(instance),
        }
    }

    /// The tag alone proves nothing: a backup's copy of a volume has it too.
    pub async fn tagged_volumes(&self) -> Result<Vec<Volume>> {
        let Some(id) = &self.allocation_id else { return Ok(Vec::new()) };
        self.api.describe("DescribeVolumes", &Parameters::filter(&format!("tag:{ALLOCATION_TAG}"), [id])).await
    }

    /// Those of these that still exist, and the volumes that they were launched with.
    pub async fn resources(&self, instances: &[Instance]) -> Result<Vec<OwnedResource>> {
        let live = instances.iter().filter(|instance| !instance.is_gone());
        let mut volumes = self.tagged_volumes().await?;
        volumes.retain(|volume| live.clone().any(|instance| volume.is_attached_to(instance)));
        let ids = live.map(|it| it.instance_id.clone()).chain(volumes.into_iter().map(|it| it.volume_id));
        Ok(ids.map(|id| OwnedResource { native_id: Some(id.clone()), id }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_id_names_its_region_and_holds_no_wildcard() {
        let region = |text| ProviderId::parse(text).ok().map(|id| id.region);
        assert_eq!(region("aws:///eu-west-1a/i-0a").as_deref(), Some("eu-west-1"));
        assert_eq!(region("aws:///us-west-2-lax-1a/i-0a").as_deref(), Some("us-west-2"));
        assert_eq!(region("aws:///us-gov-east-1b/planned").as_deref(), Some("us-gov-east-1"));
        assert_eq!(["aws:///eu-west-1a/i-*", "i-0a", "aws:///i-0a", ""].map(region), [None, None, None, None]);
    }
}
