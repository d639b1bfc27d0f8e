//! Allocate and replace: both launch an instance from the class.

use std::time::SystemTime;

use machineops_provider_sdk::web::{self, ALLOCATION_TAG, Options, STEP_TAG};
use machineops_provider_sdk::{
    Action, ExposeSecret, Progress, ProviderError, Report, SecretString, StepRequest, reason,
};
use serde::{Deserialize, Serialize};

use crate::api::{Nothing, Parameters, final_reason};
use crate::config::Config;
use crate::instances::{Instances, ProviderId, Reservation, client_token};
use crate::{Result, offerings};

const USER_DATA_BYTES: usize = 16_384;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    instance: String,
    launched_at: SystemTime,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Image {
    image_state: String,
    root_device_name: String,
}

pub async fn begin(instances: &Instances, request: &StepRequest) -> Result<Progress> {
    let earlier = instances.owned().await?.into_iter().find(|instance| {
        instance.tag(STEP_TAG) == Some(&request.step_id) || (request.action == Action::Allocate && !instance.is_gone())
    });
    let instance = match (earlier, &request.user_data) {
        (Some(instance), _) => instance,
        (None, None) => return Ok(Progress::NeedsUserData),
        // One that is not listed yet is not made twice either: its client token returns it.
        (None, Some(user_data)) => {
            let parameters = parameters(instances, request, user_data).await?;
            let mut made: Reservation = instances.api.call("RunInstances", &parameters).await?;
            made.instances_set.item.pop().ok_or(ProviderError::verify(reason::BAD_REPLY, "EC2 named no instance"))?
        }
    };
    let message = format!("{} was launched", instance.instance_id);
    Ok(Progress::waiting(&State { instance: instance.instance_id, launched_at: SystemTime::now() }, message))
}

pub async fn poll(instances: &Instances, state: State, options: &Options) -> Result<Progress> {
    let id = &state.instance;
    let Some(instance) = instances.owned().await?.into_iter().find(|instance| instance.instance_id == *id) else {
        return match options.has_lag_passed(state.launched_at) {
            true => Err(ProviderError::give_up("InstanceNotFound", format!("EC2 launched {id}, but does not list it"))),
            false => Ok(Progress::waiting(&state, format!("EC2 does not list {id} yet"))),
        };
    };
    match instance.state() {
        "running" => {
            let (mut report, zone) = (Report::default(), &instance.placement.availability_zone);
            (report.provider_id, report.native_id) = (Some(ProviderId::spell(zone, id)), Some(id.clone()));
            (report.instance_type, report.image) =
                (Some(instance.instance_type.clone()), Some(instance.image_id.clone()));
            report.zone = Some(zone.clone());
            report.owned = instances.resources(&[instance]).await?;
            Ok(Progress::Made(report.into()))
        }
        ended @ ("terminated" | "stopped") => {
            let why =
                instance.state_reason.as_ref().map(|it| (it.code.as_str(), it.message.as_str())).unwrap_or_default();
            let message = format!("{id} was {ended} as it started: {}", why.1);
            Err(ProviderError::give_up(final_reason(why.0).unwrap_or("LaunchFailed"), message))
        }
        other => Ok(Progress::waiting(&state, format!("{id} is {other}"))),
    }
}

/// EC2 checks the permissions of a dry run, and launches nothing.
pub async fn rehearse(instances: &Instances, request: &StepRequest) -> Result<()> {
    let mut parameters = parameters(instances, request, &request.user_data.clone().unwrap_or_default()).await?;
    match instances.api.call::<Nothing>("RunInstances", parameters.set("DryRun", true)).await {
        Err(refusal) if refusal.code == "DryRunOperation" => Ok(()),
        Err(refusal) => Err(refusal.error.of_a_read()),
        Ok(_) => {
            Err(ProviderError::give_up(reason::BAD_REPLY, "the service took a dry run for a launch: it is not EC2"))
        }
    }
}

async fn parameters(instances: &Instances, request: &StepRequest, user_data: &SecretString) -> Result<Parameters> {
    let launch = request.offering.as_ref().zip(instances.allocation_id.as_ref()).filter(|_| !request.config.is_empty());
    let (offering, allocation_id) = launch.ok_or_else(|| {
        let message =
            "an instance is launched from its class, and this Machine has none: allocate another in its place";
        ProviderError::give_up(reason::UNSUPPORTED, message)
    })?;
    let (api, config, zone) =
        (&instances.api, Config::read(&request.config)?, offering.zone.as_deref().unwrap_or_default());
    let user_data = web::fit_user_data(user_data, USER_DATA_BYTES, "EC2")?;
    let subnet = offerings::subnets(api, &config).await?.into_iter().find(|subnet| subnet.availability_zone == zone);
    let subnet = subnet.ok_or_else(|| ProviderError::invalid(format!("none of the class's subnets is in {zone}")))?;
    let image = match request.image.clone().or(config.image.clone()) {
        Some(image) => image,
        None => {
            instances
                .named()
                .await?
                .ok_or_else(|| ProviderError::invalid("name an AMI in the configuration's host.image"))?
                .image_id
        }
    };

    let mut parameters = Parameters::of("SecurityGroupId", &config.security_groups);
    parameters.set("MinCount", 1).set("MaxCount", 1).set("ClientToken", client_token(&request.step_id));
    parameters
        .set("ImageId", image.trim())
        .set("InstanceType", &offering.instance_type)
        .set("SubnetId", subnet.subnet_id);
    // The user data holds a join token, which a forged request from a pod must not reach.
    parameters.set("UserData", user_data.expose_secret()).set("MetadataOptions.HttpTokens", "required");
    // Some AMIs make this 2, which lets every pod read it.
    parameters.set("MetadataOptions.HttpPutResponseHopLimit", config.metadata_hops);
    parameters.set("BlockDeviceMapping.1.DeviceName", root_device(instances, image.trim()).await?);
    parameters
        .set("BlockDeviceMapping.1.Ebs.DeleteOnTermination", true)
        .set("BlockDeviceMapping.1.Ebs.VolumeType", &config.root_type);
    let profile_key =
        |profile: &str| if profile.starts_with("arn:") { "IamInstanceProfile.Arn" } else { "IamInstanceProfile.Name" };
    let optional = [
        config.root_gib.map(|size| ("BlockDeviceMapping.1.Ebs.VolumeSize", size.to_string())),
        config.instance_profile.map(|profile| (profile_key(&profile), profile)),
        config.key_name.map(|name| ("KeyName", name)),
        offering.spot.then(|| ("InstanceMarketOptions.MarketType", "spot".to_owned())),
    ];
    optional.into_iter().flatten().for_each(|(name, value)| _ = parameters.set(name, value));

    let mut tags = config.tags;
    tags.entry("Name".into()).or_insert(request.target.name.clone());
    tags.extend([(ALLOCATION_TAG.into(), allocation_id.clone()), (STEP_TAG.into(), request.step_id.clone())]);
    tags.extend(request.target.instance()?.installation.clone().map(|id| (web::INSTALLATION_TAG.into(), id)));
    for (kind, resource) in (1..).zip(["instance", "volume"]) {
        parameters.set(format!("TagSpecification.{kind}.ResourceType"), resource);
        for (number, (key, value)) in (1..).zip(&tags) {
            let tag = format!("TagSpecification.{kind}.Tag.{number}");
            parameters.set(format!("{tag}.Key"), key).set(format!("{tag}.Value"), value);
        }
    }
    Ok(parameters)
}

async fn root_device(instances: &Instances, image: &str) -> Result<String> {
    let mut found: Vec<Image> = instances.api.describe("DescribeImages", &Parameters::of("ImageId", [image])).await?;
    found.pop().filter(|it| it.image_state == "available").map(|it| it.root_device_name).ok_or_else(|| {
        ProviderError::give_up(
            reason::IMAGE_NOT_FOUND,
            format!("no AMI {image:.100?} is available in {}", instances.api.region),
        )
    })
}
