//! moto in server mode, which checks signatures and permissions, behind a front that adds what moto lacks: client
//! tokens, the limit of user data, empty pages, reads that are behind, and servers that run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use tokio::sync::Mutex;

use super::{Answer, Fleet, Front, Gate, Service, Socket, form, pairs};
use crate::net::{Port, http_client};
use crate::process::{Process, find_program, tethered};

const REGION: &str = "eu-west-1";
const USER_DATA_BYTES: usize = 16_384;

pub struct Ec2 {
    front: Front,
    moto: Arc<Mutex<Moto>>,
    _process: Process,
}

struct Moto {
    port: Port,
    http: reqwest::Client,
    gate: Arc<Gate>,
    fleet: Arc<Fleet>,
    /// For each client token: its request and its answer.
    launches: BTreeMap<String, (Bytes, Answer)>,
    has_empty_pages: bool,
    pages: BTreeMap<String, Answer>,
}

/// The text of each element of this name.
fn texts<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    xml.split(&format!("<{name}>")).skip(1).filter_map(|rest| rest.split('<').next()).collect()
}

impl Ec2 {
    /// For a web identity. It has the same permissions.
    pub const ROLE: &str = "arn:aws:iam::123456789012:role/machineops";

    /// Its credential may do `actions` and nothing else.
    pub async fn start(lab_dir: &Path, actions: &[String]) -> Result<Self> {
        let (mut front, port) = (Front::new("EC2", "ami-1e749f67", lab_dir), Port::reserve()?);
        let mut command = tethered(&find_program("moto_server")?);
        command.args(["--host=127.0.0.1", &format!("--port={}", port.number)]).env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
        let (process, address) = (Process::spawn("moto", command, lab_dir.join("moto.log"))?, port.address());
        process.wait_until(|| async move { tokio::net::TcpStream::connect(address).await.is_ok() }).await?;
        let (gate, fleet, (launches, pages)) = (front.gate.clone(), front.fleet.clone(), Default::default());
        let moto =
            Moto { port, http: http_client()?, gate: gate.clone(), fleet, launches, has_empty_pages: false, pages };

        let policy =
            json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]});
        let (user, policy) = (("UserName", "machineops"), policy.to_string());
        moto.as_owner("iam", &[("Action", "CreateUser"), user]).await?;
        moto.as_owner(
            "iam",
            &[("Action", "PutUserPolicy"), user, ("PolicyName", "least"), ("PolicyDocument", &policy)],
        )
        .await?;
        let trust =
            json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "sts:*"}]});
        let (role, trust) = (("RoleName", "machineops"), trust.to_string());
        moto.as_owner("iam", &[("Action", "CreateRole"), role, ("AssumeRolePolicyDocument", &trust)]).await?;
        moto.as_owner(
            "iam",
            &[("Action", "PutRolePolicy"), role, ("PolicyName", "least"), ("PolicyDocument", &policy)],
        )
        .await?;
        let key = moto.as_owner("iam", &[("Action", "CreateAccessKey"), user]).await?;
        let subnets = moto.as_owner("ec2", &[("Action", "DescribeSubnets")]).await?;
        let socket = Socket::open().await?;
        front.secret = pairs([
            ("AWS_ACCESS_KEY_ID", texts(&key, "AccessKeyId").concat().as_str()),
            ("AWS_SECRET_ACCESS_KEY", &texts(&key, "SecretAccessKey").concat()),
            ("AWS_ENDPOINT_URL", &socket.url),
        ]);
        // moto wants a size, where EC2 takes the image's.
        front.config =
            pairs([("region", REGION), ("instanceTypes", "m5.large, m5.xlarge"), ("rootVolumeSizeGiB", "20")]);
        front.config.insert("subnets".into(), texts(&subnets, "subnetId")[..2].join(","));

        let moto = Arc::new(Mutex::new(moto));
        let shared = moto.clone();
        let host: HeaderValue = socket.listener.local_addr()?.to_string().parse()?;
        let handle = async move |mut headers: HeaderMap, body: Bytes| {
            // It is signed, and HTTP/2 does not carry it as a header.
            headers.insert(header::HOST, host.clone());
            let parameters = form(&body);
            let action = parameters.get("Action").cloned().unwrap_or_default();
            let name = if parameters.contains_key("DryRun") { "DryRun".to_owned() } else { action };
            let (moto, what) = (shared.clone(), name.clone());
            let work = async move { moto.lock().await.answer(&what, headers, body).await };
            gate.pass(name, Self::error(503, "RequestLimitExceeded"), work).await
        };
        front.serve(socket, Router::new().fallback(handle))?;
        Ok(Self { front, moto, _process: process })
    }

    pub fn error(status: u16, code: &str) -> Answer {
        let error = format!("<Error><Code>{code}</Code><Message>The lab says so.</Message></Error>");
        Answer::new(status, format!("<Response><Errors>{error}</Errors><RequestID>lab</RequestID></Response>"))
    }

    /// From now on, the first page of each list is empty, as EC2's may be.
    pub async fn give_empty_pages(&self) {
        self.moto.lock().await.has_empty_pages = true;
    }

    /// A request by the account's owner.
    pub async fn as_owner(&self, parameters: &[(&str, &str)]) -> Result<String> {
        self.moto.lock().await.as_owner("ec2", parameters).await
    }
}

#[async_trait]
impl Service for Ec2 {
    fn front(&self) -> &Front {
        &self.front
    }

    async fn resources(&self) -> Result<Vec<String>> {
        let mut live = vec![("Action", "DescribeInstances"), ("Filter.1.Name", "instance-state-name")];
        live.extend([("Filter.1.Value.1", "running"), ("Filter.1.Value.2", "stopped")]);
        let (instances, volumes) =
            (self.as_owner(&live).await?, self.as_owner(&[("Action", "DescribeVolumes")]).await?);
        let mut all = [texts(&instances, "instanceId"), texts(&volumes, "volumeId")].concat();
        all.sort_unstable();
        all.dedup();
        Ok(all.into_iter().map(str::to_owned).collect())
    }
}

impl Moto {
    async fn post(&self, path: &str, headers: HeaderMap, body: impl Into<reqwest::Body>) -> Result<Answer> {
        let reply =
            self.http.post(format!("http://{}/{path}", self.port.address())).headers(headers).body(body).send().await?;
        Ok(Answer::new(reply.status().as_u16(), reply.text().await?))
    }

    async fn as_owner(&self, service: &str, parameters: &[(&str, &str)]) -> Result<String> {
        let headers = |given: &[(HeaderName, &str)]| -> Result<HeaderMap> {
            given.iter().map(|(name, value)| Ok((name.clone(), value.parse()?))).collect()
        };
        let unchecked = async |count: &'static str| {
            self.post("moto-api/reset-auth", headers(&[(header::CONTENT_TYPE, "text/plain")])?, count).await
        };
        // moto tells the service and the region by this header.
        let scope = format!("AWS4-HMAC-SHA256 Credential=owner/20200101/{REGION}/{service}/aws4_request, Signature=0");
        let given =
            headers(&[(header::AUTHORIZATION, &scope), (header::CONTENT_TYPE, "application/x-www-form-urlencoded")])?;
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        unchecked("inf").await?;
        let answer = self.post("", given, body).await?;
        unchecked("0").await?;
        ensure!(answer.status == 200, "moto says {}", answer.body);
        Ok(answer.body)
    }

    async fn answer(&mut self, name: &str, mut headers: HeaderMap, body: Bytes) -> Result<Answer> {
        let parameters = form(&body);
        let user_data = BASE64_STANDARD.decode(parameters.get("UserData").map_or("", String::as_str))?;
        if name == "AssumeRoleWithWebIdentity" {
            // It is not signed, and moto would refuse it for that.
            let given: Vec<_> = parameters.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
            return Ok(Answer::new(200, self.as_owner("sts", &given).await?));
        }
        let token = parameters.get("ClientToken").filter(|_| name == "RunInstances");
        if user_data.len() > USER_DATA_BYTES || token.is_some_and(|token| token.len() > 64) {
            return Ok(Ec2::error(400, "InvalidParameterValue"));
        }
        if let Some((first, answer)) = token.and_then(|token| self.launches.get(token)) {
            return Ok(if *first == body { answer.clone() } else { Ec2::error(400, "IdempotentParameterMismatch") });
        }
        if let Some(page) = parameters.get("NextToken") {
            return Ok(self.pages.get(page).cloned().unwrap_or(Ec2::error(400, "InvalidPaginationToken")));
        }
        if name == "DescribeInstances" && self.gate.is_behind() {
            return Ok(Answer::new(200, "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>"));
        }
        headers.remove(header::CONTENT_LENGTH);
        let answer = self.post("", headers, body.clone()).await?;
        if answer.status != 200 {
            return Ok(answer);
        }
        let verb = match name {
            "RunInstances" => {
                self.launches.extend(token.map(|token| (token.clone(), (body, answer.clone()))));
                self.fleet.install(
                    texts(&answer.body, "instanceId").first().context("moto named no instance")?,
                    &user_data,
                )?;
                return Ok(answer);
            }
            "StopInstances" => "off",
            "StartInstances" => "on",
            "RebootInstances" => "restart",
            "TerminateInstances" => "delete",
            _ if self.has_empty_pages && parameters.contains_key("MaxResults") => return self.put_off(name, answer),
            _ => return Ok(answer),
        };
        let named = parameters.iter().filter(|(key, _)| key.starts_with("InstanceId."));
        named.for_each(|(_, id)| self.fleet.apply(verb, id));
        Ok(answer)
    }

    fn put_off(&mut self, name: &str, answer: Answer) -> Result<Answer> {
        let set = answer.body.split(['<', '>', '/']).find(|word| word.ends_with("Set")).context("a list has no set")?;
        let token = format!("page+{}=", self.pages.len());
        let empty =
            Answer::new(200, format!("<{name}Response><{set}/><nextToken>{token}</nextToken></{name}Response>"));
        self.pages.insert(token, answer);
        Ok(empty)
    }
}
