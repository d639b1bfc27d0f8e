//! Signed requests, their pages and their errors.

use std::sync::Arc;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use machineops_provider_sdk::web::{self, Reply};
use machineops_provider_sdk::{ProviderError, Settings, reason};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::Result;
use crate::identity::Identity;

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";
const MOST_PAGES: usize = 200;

pub struct Account {
    http: Client,
    settings: Settings,
    identity: Identity,
}

impl Account {
    pub fn new(settings: Settings, is_own: bool) -> Result<Self> {
        Ok(Self { http: web::client(&settings)?, settings, identity: Identity::new(is_own) })
    }
}

pub struct Api {
    account: Arc<Account>,
    pub region: String,
    url: Url,
}

#[derive(Clone, Default)]
pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) -> &mut Self {
        self.0.push((name.into(), value.to_string()));
        self
    }

    pub fn list(&mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        (1..).zip(values).fold(self, |parameters, (number, value)| parameters.set(format!("{name}.{number}"), value))
    }

    pub fn of(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::default().list(name, values).clone()
    }

    pub fn filter(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::of("Filter.1.Value", values).set("Filter.1.Name", name).clone()
    }

    pub fn body(&self, action: &str, version: &str) -> String {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("Action", action).append_pair("Version", version).extend_pairs(&self.0).finish()
    }
}

/// How EC2 writes every list.
#[derive(Deserialize)]
pub struct Set<T> {
    #[serde(default = "Vec::new")]
    pub item: Vec<T>,
}

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(rename = "reservationSet", alias = "volumeSet", alias = "subnetSet", alias = "imagesSet")]
    #[serde(alias = "instanceTypeSet", alias = "instanceTypeOfferingSet", alias = "spotPriceHistorySet")]
    set: Set<T>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
pub struct Nothing {}

/// An error, with EC2's code for it if it has one.
pub struct Refusal {
    pub code: String,
    pub error: ProviderError,
}

impl From<Refusal> for ProviderError {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

impl From<ProviderError> for Refusal {
    fn from(error: ProviderError) -> Self {
        Self { code: String::new(), error }
    }
}

pub fn endpoint(settings: &Settings, service: &str, region: &str) -> Result<Url> {
    let own = web::address(settings, &format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()))?;
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let usual = Url::parse(&format!("https://{service}.{region}.{domain}")).ok();
    let is_name = region.contains('-') && region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let url = own.or(web::address(settings, "AWS_ENDPOINT_URL")?).or(usual).filter(|_| is_name);
    url.ok_or_else(|| ProviderError::invalid(format!("{region:.64?} is no region, such as eu-west-1")))
}

pub fn post(http: &Client, url: &Url, body: String) -> RequestBuilder {
    http.post(url.clone()).header("content-type", FORM).body(body)
}

impl Api {
    pub fn new(account: Arc<Account>, region: &str) -> Result<Self> {
        Ok(Self { url: endpoint(&account.settings, "ec2", region)?, account, region: region.to_owned() })
    }

    pub async fn call<T: DeserializeOwned>(&self, action: &str, parameters: &Parameters) -> Result<T, Refusal> {
        let Account { http, settings, identity } = &*self.account;
        let (keys, body) =
            (identity.keys(http, settings, &self.region).await?.into(), parameters.body(action, "2016-11-15"));
        let signature = || -> Result<_, Box<dyn std::error::Error>> {
            let scope = SigningParams::builder().identity(&keys).region(&self.region).name("ec2");
            let scope = scope.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
            let headers = [("content-type", FORM)].into_iter();
            let signable =
                SignableRequest::new("POST", self.url.as_str(), headers, SignableBody::Bytes(body.as_bytes()))?;
            Ok(sign(signable, &scope.into())?.into_parts().0)
        };
        let signature = signature().map_err(|error| settings.fault(&format!("cannot sign a request: {error}")))?;
        let request =
            signature.headers().fold(post(http, &self.url, body), |request, (name, value)| request.header(name, value));
        read_reply(action, &web::send("EC2", request).await?)
    }

    /// Every page. One may be empty and still have a successor.
    pub async fn describe<T: DeserializeOwned>(&self, action: &str, parameters: &Parameters) -> Result<Vec<T>> {
        let (mut all, mut token) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let mut parameters = parameters.clone();
            // Images are asked for by ID, which rules paging out.
            if action != "DescribeImages" {
                parameters.set("MaxResults", 100);
            }
            token.inspect(|token| _ = parameters.set("NextToken", token));
            let page: Page<T> = self.call(action, &parameters).await.map_err(|refusal| refusal.error.of_a_read())?;
            all.extend(page.set.item);
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(ProviderError::retry(reason::BAD_REPLY, format!("{action} has over {MOST_PAGES} pages")))
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Fault {
    code: String,
    message: String,
    /// EC2 has `Errors` around `Error`, and STS has not.
    #[serde(rename = "Errors", alias = "Error")]
    inner: Vec<Fault>,
}

pub fn read_reply<T: DeserializeOwned>(action: &str, reply: &Reply) -> Result<T, Refusal> {
    if reply.status.is_success() {
        let unread =
            |error| ProviderError::verify(reason::BAD_REPLY, format!("the answer to {action} cannot be read: {error}"));
        return Ok(quick_xml::de::from_reader(&reply.body[..]).map_err(unread)?);
    }
    let mut fault: Fault = quick_xml::de::from_reader(&reply.body[..]).unwrap_or_default();
    while !fault.inner.is_empty() {
        fault = fault.inner.remove(0);
    }
    // Later lines may quote the request, with its session token.
    let first_line = fault.message.trim().lines().next().unwrap_or_default();
    let message = format!("{action} was answered with {} {}: {first_line:.600}", reply.status.as_u16(), fault.code);
    let error = match (final_reason(&fault.code), fault.code.as_str()) {
        (Some(reason), _) => ProviderError::give_up(reason, message),
        (_, "RequestLimitExceeded" | "Throttling" | "ThrottlingException") => {
            ProviderError::retry(reason::BUSY, message)
        }
        (
            _,
            "IncorrectInstanceState" | "IncorrectState" | "VolumeInUse" | "RequestExpired" | "IDPCommunicationError",
        )
        | (_, "InvalidInstanceID.NotFound" | "InvalidVolume.NotFound") => ProviderError::retry(reason::BUSY, message),
        // An earlier try has made an instance, which is not listed yet.
        (_, "IdempotentParameterMismatch") => ProviderError::verify(reason::BUSY, message),
        (_, code) if code.starts_with("Invalid") || code.starts_with("Missing") => ProviderError::invalid(message),
        _ => reply.refusal(message),
    };
    Err(Refusal { code: fault.code, error })
}

/// Also for the reason why an instance was terminated. A lack of capacity comes with status 500.
pub fn final_reason(code: &str) -> Option<&'static str> {
    Some(match code.trim_start_matches("Server.").trim_start_matches("Client.") {
        code if code.starts_with("Insufficient") => reason::INSUFFICIENT_CAPACITY,
        "SpotMaxPriceTooLow" | "SpotInstanceTermination" | "UnfulfillableCapacity" | "Unsupported" => {
            reason::INSUFFICIENT_CAPACITY
        }
        "InstanceLimitExceeded"
        | "VcpuLimitExceeded"
        | "MaxSpotInstanceCountExceeded"
        | "VolumeLimitExceeded"
        | "NetworkInterfaceLimitExceeded" => reason::QUOTA_EXCEEDED,
        "AuthFailure"
        | "UnauthorizedOperation"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "AccessDenied"
        | "OptInRequired"
        | "Blocked"
        | "ExpiredToken"
        | "ExpiredTokenException"
        | "InvalidIdentityToken" => reason::AUTH_FAILED,
        code if code.starts_with("InvalidAMIID") => reason::IMAGE_NOT_FOUND,
        _ => return None,
    })
}
