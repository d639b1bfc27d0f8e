use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::UserData;

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "Site", category = "machineops", shortname = "st")]
#[kube(doc = "A place with hosts in it. An operator may be limited to one.")]
#[serde(rename_all = "camelCase")]
pub struct SiteSpec {
    /// The first layer of user data, for every class of this Site.
    pub user_data: Option<UserData>,
}
