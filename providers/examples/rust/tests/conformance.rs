//! The program itself, over its socket.
#![cfg(test)]

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use machineops_provider_sdk::Provider;
use machineops_provider_sdk::conformance::{self, Check, Fixture};
use machineops_provider_sdk::plugin::{Endpoint, Plugin};
use tokio::process::{Child, Command};

async fn start(dir: &Path, running: &Mutex<Option<Child>>) -> Arc<dyn Provider> {
    let old = running.lock().unwrap().take();
    if let Some(mut old) = old {
        old.kill().await.unwrap();
    }
    let address = format!("unix://{}/socket", dir.display());
    let mut command = Command::new(env!("CARGO_BIN_EXE_machineops-example-plugin"));
    *running.lock().unwrap() = Some(command.arg(&address).arg(dir.join("servers")).kill_on_drop(true).spawn().unwrap());
    for _ in 0..1000 {
        match Plugin::connect(Endpoint::new(&address, None).unwrap(), Duration::from_secs(60)).await {
            Ok(plugin) => return Arc::new(plugin),
            Err(_) => tokio::time::sleep(Duration::from_millis(30)).await,
        }
    }
    panic!("the plugin does not answer")
}

#[tokio::test]
async fn the_rust_example_conforms_though_it_is_killed_between_calls() {
    let shared = Arc::new((tempfile::tempdir().unwrap(), Mutex::default()));
    let (plugin, mut fixture, state) = (start(shared.0.path(), &shared.1).await, Fixture::default(), shared.clone());
    fixture.restart = Some(Box::new(move || {
        let state = state.clone();
        Box::pin(async move { Ok(start(state.0.path(), &state.1).await) })
    }));
    let results = conformance::run(plugin, &fixture, &|_| {}).await;
    assert_eq!((results.failed(), results.passed().len()), (vec![], Check::ALL.len() - 1), "{results}");
    assert_eq!(shared.0.path().join("servers").read_dir().unwrap().count(), 0);
}
