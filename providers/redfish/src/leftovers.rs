//! The sessions of an operator that was killed. Some BMCs have only eight, and keep an idle one for half an hour.

use reqwest::{Method, StatusCode};

use crate::model::{Collection, ServiceRoot};
use crate::reply::Reply;
use crate::transport::{Authorization, Request, Transport};

/// A session's `Context`. One without it may be a person's, under the same account.
pub const MARK: &str = "machineops";
const MOST_SESSIONS: usize = 64;

/// `Context` came with the schemas of 2022.2, beside version 1.16 of the specification.
pub fn can_mark(root: &ServiceRoot) -> bool {
    let numbers = root.redfish_version.get().unwrap_or_default().split('.').map_while(|part| part.parse::<u32>().ok());
    numbers.ge([1, 16])
}

/// Only a refusal that is about a property, since a second try with a wrong password would count towards a lockout.
pub fn refuses_mark(reply: &Reply) -> bool {
    reply.status == StatusCode::BAD_REQUEST && (reply.mentions("Context") || reply.mentions("PropertyUnknown"))
}

/// Best effort. False if it is worth another try.
pub async fn close(transport: &Transport, auth: &Authorization, sessions: &str, own: &str, username: &str) -> bool {
    let send = async |method, path: &str| {
        transport.send(&Request::new(method, path, None), auth).await.ok().filter(|reply| !reply.is_busy())
    };
    let close_all = async {
        let listed: Collection = serde_json::from_value(send(Method::GET, sessions).await?.body).unwrap_or_default();
        let paths = listed.members.iter().filter_map(|member| transport.origin.path_of(member.get()?));
        for path in paths.filter(|path| path.trim_end_matches('/') != own.trim_end_matches('/')).take(MOST_SESSIONS) {
            let session = send(Method::GET, &path).await?.body;
            if session["Context"] == MARK && session["UserName"] == username {
                send(Method::DELETE, &path).await?;
            }
        }
        Some(())
    };
    close_all.await.is_some()
}
