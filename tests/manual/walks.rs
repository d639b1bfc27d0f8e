//! Follows pages of the manual line by line, with the lab's addresses in place of the examples.

use std::fs;

use machineops_lab::bmc::BmcConfig;
use machineops_lab::{LabConfig, Servers};
use serde_json::json;

use super::{blocks, commands};
use crate::support::{ROOT, World};

fn filled(world: &World, text: &str) -> String {
    let BmcConfig { username, password, .. } = BmcConfig::default();
    let mut text = text
        .replace("https://images.example.com/worker-1.34.raw.zst", &world.lab.image().url)
        .replace("sha256:<64 hex digits, of the file as served>", &world.lab.image().checksum)
        .replace("username=admin", &format!("username={username}"))
        .replace("password=…", &format!("password={password}"));
    for (server, example) in world.lab.servers().iter().zip(["192.0.2.7", "192.0.2.8", "192.0.2.9"]) {
        text = text.replace(example, server.bmc.url().trim_start_matches("https://"));
    }
    assert!(!text.contains("192.0.2.") && !text.contains("example.com"), "an example address is left in {text}");
    text
}

/// Manifests are applied, a table is saved as `hosts.csv`, and questions are answered with `--force`.
pub async fn follow(world: &World, page: &str) {
    for (language, block) in blocks(page) {
        match language {
            "yaml" => world.lab.apply(&filled(world, block)).await.unwrap(),
            "csv" => fs::write(world.lab.dir().join("hosts.csv"), filled(world, block)).unwrap(),
            "sh" => {
                for line in commands(&filled(world, block)) {
                    let unquoted = line.replace('\'', "");
                    let words = unquoted.strip_prefix("kubectl ").unwrap();
                    let mut finished = world.kubectl(words).await;
                    if finished.stderr.contains("add --force") {
                        finished = world.kubectl(&format!("{words} --force")).await;
                    }
                    assert!(finished.success, "{line}: {finished:#?}");
                }
            }
            _ => {}
        }
    }
}

async fn with_servers(count: usize) -> World {
    let mut world = World::empty(LabConfig { servers: Servers::Simulated(count), ..LabConfig::default() }).await;
    world.start_operator(&[]).await;
    world
}

#[tokio::test]
async fn the_manual_leads_from_the_first_host_to_its_replacement() {
    let world = with_servers(3).await;
    follow(&world, include_str!("../../docs/first-host.md")).await;
    follow(&world, include_str!("../../docs/replacing.md")).await;
    let disk_writes: Vec<_> = world.all_changes().into_iter().map(|(_, writes)| writes).collect();
    assert_eq!((disk_writes[0], disk_writes[1] + disk_writes[2]), (3, 1));
}

#[tokio::test]
async fn every_helm_command_and_all_values_in_the_manual_install() {
    let world = World::bare(json!({})).await;
    // The lab's own copy of the chart's roles is in the way of a release.
    let own = "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,validatingadmissionpolicies,validatingadmissionpolicybindings";
    world.kubectl(&format!("delete {own} --all-namespaces -l app.kubernetes.io/name=machineops")).await.succeeded();
    let values = world.lab.dir().join("values.yaml");
    let mut runs = Vec::new();
    for (language, block) in super::pages().iter().flat_map(|(_, page)| blocks(page)) {
        if language == "yaml" && block.starts_with("# values.yaml") {
            let install = format!("install machineops deploy/machineops -n machineops-system -f {}", values.display());
            runs.push((install, block.to_owned()));
        }
        let lines = commands(block)
            .into_iter()
            .filter_map(|line| line.strip_prefix("helm install").map(|it| format!("install{it}")));
        runs.extend(lines.map(|line| {
            (line.replace("IMAGE", "example").replace("--kube-context target", "--kube-context lab"), String::new())
        }));
    }
    assert!(runs.len() > 5);
    for (words, text) in runs {
        fs::write(&values, text).unwrap();
        world.helm(&words).await.succeeded();
        let release = words.split(' ').nth(1).unwrap();
        let namespace = words.split(" -n ").nth(1).unwrap().split(' ').next().unwrap();
        world.helm(&format!("uninstall {release} -n {namespace}")).await.succeeded();
    }
    world.kubectl(&format!("apply --server-side --force-conflicts -f {ROOT}/deploy/machineops/crds")).await.succeeded();
}
