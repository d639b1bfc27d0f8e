//! The plugin kit.

mod broken;
mod conformance;
mod example;
mod jobs;
mod pool;
mod transport;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use machineops_provider_sdk::Provider;
use machineops_provider_sdk::plugin::{Endpoint, Plugin, serve};

const DEADLINE: Duration = Duration::from_secs(60);

/// Serves it until the test ends. Returns its address, and a client.
async fn served(provider: impl Provider, dir: &Path) -> (String, Arc<dyn Provider>) {
    let address = format!("unix://{}/{}.sock", dir.display(), provider.describe().name);
    let endpoint = Endpoint::new(&address, None).unwrap();
    let own = endpoint.clone();
    tokio::spawn(async move { serve(provider, &own).await.unwrap() });
    // Not `eventually`: the future of an async closure cannot be shown to be `Send`.
    for _ in 0..600 {
        if let Ok(plugin) = Plugin::connect(endpoint.clone(), DEADLINE).await {
            return (address, Arc::new(plugin));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("nothing serves at {address}")
}

#[test]
fn the_guide_builds_the_rust_example() {
    let blocks =
        include_str!("../docs/plugins.md").split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    assert_eq!(blocks.collect::<Vec<_>>().join("\n"), include_str!("../providers/examples/rust/src/main.rs"));
}
