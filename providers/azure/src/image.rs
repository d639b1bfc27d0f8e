//! The ways to name an image, and the proof that one exists.

use machineops_provider_sdk::{ProviderError, reason};
use serde_json::{Value, json};

use crate::Result;
use crate::machine::{Machine, is_name};
use crate::model::text;

const BY_ID: [&str; 3] = ["id", "communityGalleryImageId", "sharedGalleryImageId"];

fn not_found(image: &str, why: &str) -> ProviderError {
    ProviderError::give_up(reason::IMAGE_NOT_FOUND, format!("the image {image:.300?} {why}"))
}

/// As a person names it.
pub fn spell(reference: &Value) -> Option<String> {
    let urn = ["publisher", "offer", "sku", "version"]
        .map(|key| reference[key].as_str())
        .into_iter()
        .collect::<Option<Vec<_>>>();
    urn.map(|parts| parts.join(":")).or_else(|| BY_ID.iter().find_map(|key| reference[key].as_str().map(str::to_owned)))
}

/// Its `imageReference`, and the `plan` that a VM must then have.
pub async fn find(machine: &Machine, location: &str, image: &str) -> Result<(Value, Option<Value>)> {
    let (arm, image) = (&machine.arm, image.trim());
    let local = format!("/subscriptions/{}/providers/Microsoft.Compute/locations/{location}", machine.id.subscription);
    let read = async |url| {
        arm.get(url).await?.ok_or_else(|| not_found(image, &format!("does not exist, or not in {location}")))
    };
    let misspelt =
        || not_found(image, "is neither PUBLISHER:OFFER:SKU:VERSION nor the ID of an image or a gallery's image");

    if let [publisher, offer, sku, version] = image.split(':').collect::<Vec<_>>()[..] {
        [publisher, offer, sku, version].into_iter().all(is_name).then_some(()).ok_or_else(misspelt)?;
        let versions =
            format!("{local}/publishers/{publisher}/artifacttypes/vmimage/offers/{offer}/skus/{sku}/versions");
        let mut example = version.to_owned();
        if version.eq_ignore_ascii_case("latest") {
            let mut url = arm.url(&versions);
            url.query_pairs_mut().append_pair("$top", "1").append_pair("$orderby", "name desc");
            example = text(&read(url).await?, "/0/name").ok_or_else(|| not_found(image, "has no version"))?;
        }
        let found = read(arm.url(&format!("{versions}/{example}"))).await?;
        let reference = json!({"publisher": publisher, "offer": offer, "sku": sku, "version": version});
        return Ok((reference, found.pointer("/properties/plan").filter(|it| it.is_object()).cloned()));
    }

    let mut parts: Vec<_> = image.strip_prefix('/').ok_or_else(misspelt)?.split('/').collect();
    let (key, base) = match parts[0].to_lowercase().as_str() {
        _ if !parts.iter().all(|part| is_name(part)) => return Err(misspelt()),
        "subscriptions" if parts.iter().any(|part| part.eq_ignore_ascii_case("images")) => (BY_ID[0], ""),
        "communitygalleries" => (BY_ID[1], local.as_str()),
        "sharedgalleries" => (BY_ID[2], local.as_str()),
        _ => return Err(misspelt()),
    };
    if let [.., versions, version] = parts[..]
        && versions.eq_ignore_ascii_case("versions")
    {
        if !version.eq_ignore_ascii_case("latest") {
            read(arm.url(&format!("{base}{image}"))).await?;
        }
        parts.truncate(parts.len() - 2);
    }
    let definition = read(arm.url(&format!("{base}/{}", parts.join("/")))).await?;
    Ok((json!({key: image}), definition.pointer("/properties/purchasePlan").filter(|it| it.is_object()).cloned()))
}
