//! Entra ID and Resource Manager, for one resource group, as their published specification describes them.

mod catalogue;
mod group;
mod schema;

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};

use self::catalogue::LOCATION;
use self::group::Group;
use super::{Answer, Front, Gate, Service, Socket, form, pairs};
use crate::lock;

const SUBSCRIPTION: &str = "00000000-0000-4000-8000-000000000001";
const TENANT: &str = "00000000-0000-4000-8000-000000000002";
const CLIENT: &str = "00000000-0000-4000-8000-000000000003";
const ACCESS_TOKEN: &str = "lab-access-token";

pub struct Azure {
    front: Front,
    group: Arc<Mutex<Group>>,
}

struct Request {
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
}

struct Manager {
    url: String,
    actions: Vec<String>,
    gate: Arc<Gate>,
    group: Arc<Mutex<Group>>,
}

impl Azure {
    /// It is taken as a client secret, and as a federated token.
    pub const CLIENT_SECRET: &str = "lab~client.secret";

    /// Its credential may do `actions` and nothing else.
    pub async fn start(lab_dir: &Path, actions: &[String]) -> Result<Self> {
        let (mut front, socket) = (Front::new("AzureVM", catalogue::IMAGE, lab_dir), Socket::open().await?);
        let url = socket.url.as_str();
        front.secret = pairs([
            ("AZURE_TENANT_ID", TENANT),
            ("AZURE_CLIENT_ID", CLIENT),
            ("AZURE_CLIENT_SECRET", Self::CLIENT_SECRET),
        ]);
        front.secret.extend(pairs([("AZURE_AUTHORITY_HOST", url), ("AZURE_RESOURCE_MANAGER_URL", url)]));
        front.config = pairs([
            ("subscriptionID", SUBSCRIPTION),
            ("resourceGroup", "Lab"),
            ("location", LOCATION),
            ("vmSizes", &catalogue::SIZES.join(",")),
            ("zones", "1,2"),
            ("subnetID", &Self::id("Microsoft.Network/virtualNetworks/lab/subnets/nodes")),
            ("sshPublicKey", "ssh-ed25519 AAAA"),
        ]);
        let group = Arc::new(Mutex::new(Group::new(url, front.fleet.clone())));
        let actions = actions.iter().map(|action| action.to_lowercase()).collect();
        let manager =
            Arc::new(Manager { url: url.to_owned(), actions, gate: front.gate.clone(), group: group.clone() });
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let name = format!("{method} {}", uri.path().rsplit("/providers/").next().unwrap_or_default());
            let (throttled, shared) =
                (Self::error(429, "TooManyRequests", "Slow down.").with("retry-after", 1), manager.clone());
            manager
                .gate
                .pass(name, throttled, async move { shared.answer(&Request { method, uri, headers, body }) })
                .await
        };
        front.serve(socket, Router::new().fallback(handle))?;
        let working = group.clone();
        front.keep_working(move || lock(&working).work());
        Ok(Self { front, group })
    }

    /// Of a resource in the lab's group, such as `Microsoft.Compute/disks/data`.
    pub fn id(resource: &str) -> String {
        format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/Lab/providers/{resource}")
    }

    pub fn error(status: u16, code: &str, message: &str) -> Answer {
        Answer::new(status, json!({"error": {"code": code, "message": message}}))
    }

    /// A change by the subscription's owner, which is over at once.
    pub fn as_owner(&self, method: Method, id: &str, body: &Value) -> Result<()> {
        let mut group = lock(&self.group);
        let answer = group.change(&method, id, &HeaderMap::new(), body.clone());
        group.finish_all();
        ensure!(answer.status < 300, "{}", answer.body);
        Ok(())
    }

    pub fn get(&self, id: &str) -> Option<Value> {
        lock(&self.group).read(id, true)
    }

    /// VMs of this size, or of no size again, are accepted and then fail for lack of capacity.
    pub fn sell_out(&self, size: Option<&str>) {
        lock(&self.group).sold_out = size.map(str::to_owned);
    }

    pub fn set_image_size(&self, gb: u64) {
        lock(&self.group).image_gb = gb;
    }

    /// From now on, its `Retry-After` is 0 and not 1.
    pub fn hurry(&self) {
        lock(&self.group).retry_after = 0;
    }

    /// Those of operations that came before their `Retry-After` was over.
    pub fn early_polls(&self) -> usize {
        lock(&self.group).early_polls
    }
}

#[async_trait]
impl Service for Azure {
    fn front(&self) -> &Front {
        &self.front
    }

    async fn resources(&self) -> Result<Vec<String>> {
        Ok(lock(&self.group).names())
    }
}

/// The name of the permission that a request needs, in lower case.
fn action(method: &Method, segments: &[&str]) -> String {
    let types: Vec<_> = segments.iter().skip(1).step_by(2).copied().collect();
    let verb = match *method {
        Method::GET => "read",
        Method::DELETE => "delete",
        Method::POST => "action",
        _ => "write",
    };
    format!("{}/{}/{verb}", segments[0], types.join("/"))
}

impl Manager {
    fn grant(&self, request: &Request) -> Answer {
        let (given, scope) = (form(&request.body), format!("{}/.default", self.url));
        let is = |key: &str, wanted: &str| given.get(key).is_some_and(|value| value == wanted);
        let is_proven = is("client_secret", Azure::CLIENT_SECRET) || is("client_assertion", Azure::CLIENT_SECRET);
        if is_proven && is("client_id", CLIENT) && is("grant_type", "client_credentials") && is("scope", &scope) {
            let token = json!({"token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599, "access_token": ACCESS_TOKEN});
            return Answer::new(200, token);
        }
        Answer::new(
            401,
            json!({"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret provided."}),
        )
    }

    fn answer(&self, request: &Request) -> Result<Answer> {
        let (path, query) =
            (request.uri.path().to_lowercase(), form(request.uri.query().unwrap_or_default().as_bytes()));
        if path == format!("/{TENANT}/oauth2/v2.0/token") {
            return Ok(self.grant(request));
        }
        if request.headers.get("authorization").is_none_or(|given| *given != format!("Bearer {ACCESS_TOKEN}")) {
            return Ok(Azure::error(401, "InvalidAuthenticationToken", "The access token is invalid."));
        }
        let (scope, resource) = path.split_once("/providers/").unwrap_or((&path, ""));
        let segments: Vec<_> = resource.split('/').collect();
        let version = match segments[..] {
            ["microsoft.network", ..] => "2024-05-01",
            [_, "skus"] => "2021-07-01",
            [_, "disks", ..] => "2024-03-02",
            _ => "2024-07-01",
        };
        let (needed, group) =
            (action(&request.method, &segments), scope.strip_prefix(&format!("/subscriptions/{SUBSCRIPTION}")));
        let refusal = match group {
            None => Some((404, "SubscriptionNotFound")),
            Some(group) if !["", "/resourcegroups/lab"].contains(&group) => Some((404, "ResourceGroupNotFound")),
            _ if query.get("api-version").is_none_or(|given| given != version) => {
                Some((400, "InvalidApiVersionParameter"))
            }
            _ if !self.actions.contains(&needed) => Some((403, "AuthorizationFailed")),
            _ if request.method == Method::POST && !request.headers.contains_key("content-length") => {
                Some((411, "LengthRequired"))
            }
            _ => None,
        };
        if let Some((status, code)) = refusal {
            return Ok(Azure::error(status, code, &format!("The request for {needed} is refused.")));
        }
        let mut group = lock(&self.group);
        if request.method != Method::GET {
            let body = if request.body.is_empty() { Value::Null } else { serde_json::from_slice(&request.body)? };
            return Ok(group.change(&request.method, request.uri.path(), &request.headers, body));
        }
        let image = json!({"name": catalogue::VERSION, "location": LOCATION, "properties": {}});
        let found = match segments[..] {
            [_, "skus"] => {
                let next =
                    format!("{}{}&$skiptoken=1", self.url, request.uri.path_and_query().map_or("", |it| it.as_str()));
                Some(catalogue::skus(query.contains_key("$skiptoken").into(), &next))
            }
            [_, "locations", LOCATION, "operations", number] => return Ok(group.status(number.parse()?)),
            [_, "locations", LOCATION, ..] => match segments[3..].join("/").strip_prefix(catalogue::VERSIONS) {
                Some("") => Some(json!([image])),
                Some(version) => (version[1..] == *catalogue::VERSION).then_some(image),
                None => None,
            },
            [_, "virtualmachines"] => Some(json!({"value": group.list(&path)})),
            [_, "virtualmachines", _] if self.gate.is_behind() => None,
            _ => group.read(&path, query.get("$expand").is_some_and(|it| it == "instanceView")),
        };
        Ok(found
            .map_or(Azure::error(404, "ResourceNotFound", "The resource was not found."), |it| Answer::new(200, it)))
    }
}
