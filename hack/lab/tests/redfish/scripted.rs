//! A Redfish service whose resources and reactions a test writes itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use machineops_provider_sdk::{Action, StepRequest, Target, Trust};
use serde_json::{Value, json};

use super::rig;

pub const IMAGE: &str = "http://media.invalid/0123456789.iso";

pub type Tree = HashMap<String, Value>;

#[derive(Clone)]
pub struct Seen {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Clone)]
pub struct Scripted {
    pub url: String,
    tree: Arc<Mutex<Tree>>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Scripted {
    pub async fn plain(tree: Tree) -> Self {
        Self::start(tree, |_, _| None).await
    }

    /// `react` answers first. Otherwise GET reads the tree, and a write is accepted but changes nothing.
    pub async fn start(
        tree: Tree,
        react: impl Fn(&Seen, &mut Tree) -> Option<Response> + Clone + Send + Sync + 'static,
    ) -> Self {
        let (mut service, app) = Self::app(tree, react);
        service.url = rig::serve(app).await;
        service
    }

    pub fn app(
        tree: Tree,
        react: impl Fn(&Seen, &mut Tree) -> Option<Response> + Clone + Send + Sync + 'static,
    ) -> (Self, Router) {
        let service = Self { url: String::new(), tree: Arc::new(tree.into()), seen: Arc::default() };
        let shared = service.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let path = uri.path().trim_end_matches('/').to_owned();
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let seen = Seen { method, path, headers, body };
            shared.seen.lock().unwrap().push(seen.clone());
            let mut tree = shared.tree();
            react(&seen, &mut tree).unwrap_or_else(|| match tree.get(&seen.path) {
                _ if seen.path.ends_with("/Sessions") => {
                    [("x-auth-token", "token"), ("location", "/Sessions/7")].into_response()
                }
                _ if seen.method != Method::GET => StatusCode::NO_CONTENT.into_response(),
                Some(resource) => Json(resource).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            })
        };
        (service, Router::new().fallback(answer))
    }

    pub fn tree(&self) -> MutexGuard<'_, Tree> {
        self.tree.lock().unwrap()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// The bodies that were written to this path.
    pub fn writes(&self, path: &str) -> Vec<Value> {
        let writes = self.seen().into_iter().filter(|seen| seen.method != Method::GET);
        writes.filter(|seen| seen.path == path).map(|seen| seen.body).collect()
    }

    pub fn target(&self, system: Option<&str>) -> Target {
        rig::target(&self.url, system, Trust::Insecure)
    }

    pub fn request(&self, action: Action) -> StepRequest {
        rig::request(action, self.target(None), IMAGE)
    }
}

pub fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

/// Powered-off Systems at `/s/<id>`, with the serials `SN-<id>`. Their CD drive `/cd` has no actions.
pub fn tree(ids: &[&str]) -> Tree {
    let members: Vec<_> = ids.iter().map(|id| link(&format!("/s/{id}"))).collect();
    let mut tree = Tree::from([
        ("/redfish/v1".into(), json!({"Systems": link("/s")})),
        ("/s".into(), json!({"Members": members})),
        ("/media".into(), json!({"Members": [link("/cd")]})),
        ("/cd".into(), json!({"MediaTypes": ["DVD"], "Inserted": false})),
    ]);
    for (index, id) in ids.iter().enumerate() {
        let system = json!({
            "Id": id,
            "SerialNumber": format!("SN-{id}"),
            "UUID": format!("aaaaaaaa-0000-4000-8000-{index:012}"),
            "PowerState": "Off",
            "Boot": {"BootSourceOverrideEnabled": "Disabled", "BootSourceOverrideTarget": "None"},
            "VirtualMedia": link("/media"),
            "Actions": {"#ComputerSystem.Reset": {"target": "/reset"}},
        });
        tree.insert(format!("/s/{id}"), system);
    }
    tree
}

pub fn merge(tree: &mut Tree, path: &str, members: Value) {
    let resource = tree.get_mut(path).unwrap().as_object_mut().unwrap();
    resource.extend(members.as_object().unwrap().clone());
}

/// A reaction that lets each PATCH take effect.
pub fn apply_patch(seen: &Seen, tree: &mut Tree) -> Option<Response> {
    if seen.method == Method::PATCH {
        merge(tree, &seen.path, seen.body.clone());
    }
    None
}

pub fn refuse(status: u16, message: &str) -> Option<Response> {
    let status = StatusCode::from_u16(status).unwrap();
    Some((status, Json(json!({"error": {"message": message}}))).into_response())
}
