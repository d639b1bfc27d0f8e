//! Every provider that we ship, against the suite.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use futures::FutureExt;
use machineops_lab::bmc::{Bmc, BmcConfig};
use machineops_lab::hardware::Hardware;
use machineops_lab::services::{Awx, PythonExample, Service};
use machineops_lab::{ImageServer, SimHost, System, boot_image};
use machineops_provider_redfish::Redfish;
use machineops_provider_sdk::conformance::{self, Check, Fixture, Results};
use machineops_provider_sdk::plugin::{Endpoint, Plugin};
use machineops_provider_sdk::{Connection, Credentials, Provider, RedfishConnection, SshConnection, SshServer, Trust};
use machineops_provider_ssh::Ssh;
use serde_json::{Value, json};

use super::{DEADLINE, served};
use crate::support::services::{awx, azure, ec2};
use crate::support::{Finished, OPERATOR, eventually};

const ALL_FOR_INSTANCES: &str = "19 checks passed, 0 failed.";

/// `machineops provider test`, with nothing in its environment but `variables`.
async fn provider_test(dir: &Path, words: &str, config: &Value, variables: &[(String, String)]) -> Finished {
    let path = dir.join("config.yaml");
    std::fs::write(&path, config.to_string()).unwrap();
    let mut command = tokio::process::Command::new(OPERATOR);
    command
        .args(["provider", "test", "--config"])
        .arg(path)
        .args(words.split(' '))
        .env_clear()
        .envs(variables.to_vec());
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn config_for(service: &dyn Service) -> Value {
    let front = service.front();
    let not_secret: Vec<_> = front.secret.keys().filter(|key| !key.contains("SECRET") && *key != "token").collect();
    json!({"credentials": front.secret, "notSecret": not_secret, "config": front.config, "image": front.image, "serviceLag": "1s"})
}

async fn passes(dir: &Path, service: &dyn Service, config: &Value, summary: &str) {
    let words = format!("--provider {} --force", service.front().provider);
    let said = provider_test(dir, &words, config, &[]).await.succeeded();
    assert!(said.contains(summary), "{said}");
    assert_eq!(service.resources().await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn ec2_conforms_with_the_documented_permissions_and_with_empty_pages() {
    let dir = tempfile::tempdir().unwrap();
    let ec2 = ec2(dir.path()).await;
    ec2.give_empty_pages().await;
    passes(dir.path(), &ec2, &config_for(&ec2), ALL_FOR_INSTANCES).await;
}

#[tokio::test]
async fn azure_conforms_with_the_documented_permissions() {
    let dir = tempfile::tempdir().unwrap();
    let azure = azure(dir.path()).await;
    azure.hurry();
    passes(dir.path(), &azure, &config_for(&azure), ALL_FOR_INSTANCES).await;
}

#[tokio::test]
async fn awx_conforms_and_touches_no_other_host() {
    let dir = tempfile::tempdir().unwrap();
    let awx = awx(dir.path()).await;
    let mut config = config_for(&awx);
    config["host"] = json!(Awx::HOSTS[1]);
    passes(dir.path(), &awx, &config, "11 checks passed, 0 failed.").await;
    assert!(awx.front().fleet.changes().iter().all(|(_, host)| host == Awx::HOSTS[1]));
}

/// The operator's own identity has no `ca.crt`, so the service's certificate is made the system's.
fn own_identity(dir: &Path, service: &dyn Service, token_variable: &str, token: &str) -> Vec<(String, String)> {
    let mut variables = service.front().secret.clone();
    for (variable, content) in
        [("SSL_CERT_FILE", variables.remove("ca.crt").unwrap().as_str()), (token_variable, token)]
    {
        std::fs::write(dir.join(variable), content).unwrap();
        variables.insert(variable.into(), dir.join(variable).display().to_string());
    }
    variables.into_iter().filter(|(name, _)| !name.contains("SECRET") && !name.contains("ACCESS_KEY")).collect()
}

/// It asks for an offering that does not exist, so the suite ends once the service has listed those that do.
async fn lists_offerings(dir: &Path, service: &dyn Service, variables: &[(String, String)], offering: &str) {
    let (words, config) = (
        format!("--provider {} --force", service.front().provider),
        json!({"config": service.front().config, "offering": "none"}),
    );
    let said = provider_test(dir, &words, &config, variables).await.stdout;
    assert!(said.contains(offering), "{said}");
}

#[tokio::test]
async fn a_workload_identity_trades_its_token_file_for_access_to_either_cloud() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, azure, ec2) = (dir.path(), azure(dir.path()).await, ec2(dir.path()).await);
    let variables =
        own_identity(dir, &azure, "AZURE_FEDERATED_TOKEN_FILE", machineops_lab::services::Azure::CLIENT_SECRET);
    lists_offerings(dir, &azure, &variables, "standard_d4s_v5-westeurope-1").await;
    let mut variables = own_identity(dir, &ec2, "AWS_WEB_IDENTITY_TOKEN_FILE", "a.service-account.token");
    lists_offerings(dir, &ec2, &variables, "names no AWS identity").await;
    variables.push(("AWS_ROLE_ARN".into(), machineops_lab::services::Ec2::ROLE.into()));
    lists_offerings(dir, &ec2, &variables, "m5.xlarge-eu-west-1b").await;
}

#[tokio::test]
async fn the_python_example_conforms_though_it_is_killed_between_calls() {
    let dir = tempfile::tempdir().unwrap();
    let (example, mut fixture) = (Arc::new(PythonExample::new(dir.path())), Fixture::default());
    let start = move || {
        let example = example.clone();
        async move {
            example.start().await.unwrap();
            let plugin = Plugin::connect(Endpoint::new(&example.address(), None).unwrap(), DEADLINE).await.unwrap();
            Ok(Arc::new(plugin) as Arc<dyn Provider>)
        }
        .boxed()
    };
    let plugin = start().await.unwrap();
    fixture.restart = Some(Box::new(start));
    let results = conformance::run(plugin, &fixture, &|_| {}).await;
    assert!(results.to_string().ends_with(ALL_FOR_INSTANCES), "{results}");
}

#[tokio::test]
async fn the_command_asks_first_and_exits_1_when_a_check_fails() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, example) = (dir.path(), PythonExample::new(dir.path()));
    let (unforced, forced) =
        (format!("--endpoint {}", example.address()), format!("--endpoint {} --force", example.address()));
    provider_test(dir, &forced, &json!({}), &[]).await.failed_with(&["cannot be reached"]);
    example.start().await.unwrap();
    provider_test(dir, &unforced, &json!({}), &[])
        .await
        .failed_with(&["creates and destroys real resources", "--force"]);
    provider_test(dir, &forced, &json!({"imgae": "a"}), &[]).await.failed_with(&["imgae", "image"]);
    assert!(example.front().fleet.changes().is_empty());

    let failed = provider_test(dir, &forced, &json!({"offering": "large"}), &[]).await;
    assert!(
        !failed.success && failed.stdout.contains("FAIL  Offerings") && failed.stdout.contains("Fix: "),
        "{failed:#?}"
    );
    let said =
        provider_test(dir, &forced, &json!({"restart": format!("echo >>{}/restarts", dir.display())}), &[]).await;
    assert!(said.succeeded().contains(ALL_FOR_INSTANCES) && dir.join("restarts").exists());
}

fn credentials(pairs: &[(&str, &str)]) -> Credentials {
    let values = pairs.iter().map(|(key, value)| (key.to_string(), (*value).into())).collect();
    Credentials { source: "the test".into(), version: "1".into(), values }
}

/// Over the protocol, so that all that a provider of Hosts is sent and answers goes through it. Each restart is a new plugin.
async fn through_a_socket<P: Provider>(dir: &Path, make: fn() -> P, mut fixture: Fixture) -> Results {
    let dir = dir.to_owned();
    let start = move || {
        let folder = tempfile::tempdir_in(&dir).unwrap().keep();
        async move { Ok(served(make(), &folder).await.1) }.boxed()
    };
    let plugin = start().await.unwrap();
    fixture.restart = Some(Box::new(start));
    conformance::run(plugin, &fixture, &|_| {}).await
}

#[tokio::test]
async fn redfish_conforms_also_as_a_plugin() {
    let (dir, config, mut fixture) = (tempfile::tempdir().unwrap(), BmcConfig::default(), Fixture::default());
    fixture.credentials = credentials(&[("username", &config.username), ("password", &config.password)]);
    let bmc = Bmc::start(SimHost::create(&dir.path().join("server"), "SN1").unwrap(), config).await.unwrap();
    std::fs::write(dir.path().join("5ecre7.iso"), boot_image::stand_in().unwrap()).unwrap();
    let media = ImageServer::start(dir.path(), Default::default()).await.unwrap();
    fixture.installer_url = Some(format!("http://{}/5ecre7.iso", media.address()));
    fixture.host =
        Some(Connection::Redfish(RedfishConnection::new(bmc.url(), None, Trust::Fingerprint(bmc.fingerprint()))));
    fixture.not_secret = vec!["username".into()];
    let results = through_a_socket(dir.path(), || Redfish::new(Default::default()).unwrap(), fixture).await;
    assert!(results.to_string().ends_with("11 checks passed, 0 failed."), "{results}");
}

#[tokio::test]
async fn ssh_conforms_also_as_a_plugin() {
    let (dir, mut fixture) = (tempfile::tempdir().unwrap(), Fixture::default());
    let server = SimHost::create(&dir.path().join("server"), "SN1").unwrap();
    let system = server.give_system().unwrap();
    server.power_on(Default::default()).await.unwrap();
    eventually("sshd listens", async || tokio::net::TcpStream::connect(system.address()).await.ok()).await;
    fixture.credentials = credentials(&[("key", &system.login_key().unwrap())]);
    let mut login = SshServer::new(&system.address().to_string(), System::USER, fixture.credentials.clone(), "key");
    login.host_key = Some(system.host_key("ed25519"));
    fixture.host = Some(Connection::Ssh(SshConnection::new(login, None).into()));
    let results = through_a_socket(dir.path(), Ssh::default, fixture).await;
    assert!(results.failed().is_empty() && results.passed().contains(&Check::Cancel), "{results}");
}
