//! Mutual TLS, and peers that do not speak the protocol.

use std::fs;
use std::path::{Path, PathBuf};

use machineops_provider_sdk::plugin::{Endpoint, Plugin, serve};
use machineops_provider_sdk::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::DEADLINE;
use super::broken::Flawed;
use crate::support::eventually;

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority() -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

fn tls_folder(dir: &Path, issuer: &Authority, trusted: &Authority) -> PathBuf {
    let (folder, key) = (tempfile::tempdir_in(dir).unwrap().keep(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
    for (name, pem) in [("ca.crt", trusted.pem()), ("tls.crt", certificate.pem()), ("tls.key", key.serialize_pem())] {
        fs::write(folder.join(name), pem).unwrap();
    }
    folder
}

#[tokio::test]
async fn over_tcp_each_side_must_prove_itself() {
    let (dir, ours, other) = (tempfile::tempdir().unwrap(), authority(), authority());
    let address = format!("tcp://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    assert!(Endpoint::new(&address, None).unwrap_err().to_string().contains("needs mutual TLS"));
    let endpoint = |issuer, trusted| Endpoint::new(&address, Some(&tls_folder(dir.path(), issuer, trusted))).unwrap();
    let own = endpoint(&ours, &ours);
    tokio::spawn(async move { serve(Flawed::sound(), &own).await.unwrap() });
    let plugin = eventually("it serves", async || Plugin::connect(endpoint(&ours, &ours), DEADLINE).await.ok()).await;
    assert_eq!(plugin.describe().name, "Flawed");
    for stranger in [endpoint(&other, &ours), endpoint(&ours, &other)] {
        assert_eq!(Plugin::connect(stranger, DEADLINE).await.err().unwrap().reason, reason::PLUGIN_UNAVAILABLE);
    }
}

/// Its first argument is its address, and its second the package that it serves. A step's ID says how it is answered.
const ODD_PLUGIN: &str = r#"
import sys, grpc, provider_pb2 as pb
from concurrent.futures import ThreadPoolExecutor
description = pb.Description(name="Odd", connection=pb.CONNECTION_KIND_INSTANCE, actions=[pb.ACTION_POWER_ON, 99])
replies = {
    "noise": b"\xff\xff\xff",
    "nothing": b"",
    "no checkpoint": pb.StepResponse(running=pb.Running()).SerializeToString(),
    "no advice": pb.StepResponse(error=pb.Error(reason="A")).SerializeToString(),
    "long": pb.StepResponse(running=pb.Running(checkpoint="a", message="a" * 100000)).SerializeToString(),
    "huge": pb.StepResponse(running=pb.Running(checkpoint="a" * 9000000)).SerializeToString(),
    "sane": pb.StepResponse(done=pb.Done()).SerializeToString(),
}
calls = {"Describe": lambda *_: description.SerializeToString(), "Begin": lambda ask, _: replies[pb.StepRequest.FromString(ask).step_id]}
calls = {name: grpc.unary_unary_rpc_method_handler(call) for name, call in calls.items()}
server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler(sys.argv[2] + ".Provider", calls)])
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
"#;

async fn odd_plugin(dir: &Path, package: &str) -> (tokio::process::Child, Result<Plugin, ProviderError>) {
    let (tools, socket) = (PathBuf::from(std::env::var_os("MACHINEOPS_LAB_PYTHON_PLUGIN").unwrap()), dir.join(package));
    let (mut command, address) =
        (tokio::process::Command::new(tools.join("venv/bin/python")), format!("unix://{}", socket.display()));
    command.args(["-c", ODD_PLUGIN, &address, package]).env("PYTHONPATH", tools.join("generated"));
    let process = command.kill_on_drop(true).spawn().unwrap();
    eventually("it listens", async || tokio::net::UnixStream::connect(&socket).await.ok()).await;
    (process, Plugin::connect(Endpoint::new(&address, None).unwrap(), DEADLINE).await)
}

#[tokio::test]
async fn another_version_or_nonsense_is_named_and_is_never_final() {
    let dir = tempfile::tempdir().unwrap();
    let refusal = odd_plugin(dir.path(), "machineops.provider.v2").await.1.err().unwrap();
    assert!(refusal.message.contains("of another version") && refusal.advice != Advice::GiveUp, "{refusal}");

    let (_process, plugin) = odd_plugin(dir.path(), "machineops.provider.v1").await;
    let (plugin, target) =
        (plugin.unwrap(), Target::new("a", Connection::Instance(Default::default()), Credentials::default()));
    assert_eq!(plugin.describe().actions, [Action::PowerOn], "an action of a later release is ignored");
    let begin = async |id| plugin.begin(&StepRequest::new(Action::PowerOn, target.clone(), id)).await;
    for id in ["noise", "nothing", "no checkpoint", "no advice", "long", "huge", "an exception"] {
        let error = begin(id).await.unwrap_err();
        assert_eq!((error.advice, &*error.reason), (Advice::Verify, reason::PLUGIN_UNAVAILABLE), "{id}: {error}");
        assert!(error.message.len() < 1000);
        assert_eq!(begin("sane").await, Ok(Progress::Done));
    }
}
