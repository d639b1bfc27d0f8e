//! The manual against the code.

mod reference;
pub mod walks;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use clap::Parser;
use serde_json::json;

use crate::support::{ROOT, World};

/// Each page's path in the repository, and its text.
fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|it| format!("docs/{}", it.unwrap().file_name().display()));
    let paths = docs.chain(["README.md".to_owned()]).filter(|path| path.ends_with(".md"));
    paths.map(|path| (path.clone(), fs::read_to_string(Path::new(ROOT).join(path)).unwrap())).collect()
}

/// Each one's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

fn commands(block: &str) -> Vec<String> {
    let words = |line: &str| line.split(" # ").next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    block.replace("\\\n", " ").lines().map(words).filter(|line| !line.is_empty()).collect()
}

fn sources(folder: &Path) -> String {
    let read = |path: &Path| if path.is_dir() { sources(path) } else { fs::read_to_string(path).unwrap() };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn every_rule_in_the_comparison_names_a_test_that_exists() {
    let root = Path::new(ROOT);
    let code = ["src", "tests", "providers/sdk/src"].map(|folder| sources(&root.join(folder))).concat();
    let rules = include_str!("../docs/upstream.md").lines().filter(|line| line.matches(" | ").count() == 2);
    let mut checked = 0;
    for rule in rules.filter(|line| !line.starts_with("| Upstream |")) {
        let names: Vec<_> = rule.rsplit(" | ").next().unwrap().split('`').skip(1).step_by(2).collect();
        assert!(!names.is_empty(), "no test for {rule}");
        for name in names {
            assert!(code.contains(&format!("fn {name}")), "no test starts with {name}");
            checked += 1;
        }
    }
    assert!(checked > 50);
}

#[test]
fn every_command_in_the_manual_is_one_that_the_plugin_takes() {
    let mut checked = 0;
    for (path, page) in pages() {
        for line in blocks(&page).flat_map(|(_, block)| commands(block)) {
            let Some(words) = line.trim_start_matches("$ ").strip_prefix("kubectl machine") else { continue };
            let words = words.split(' ').take_while(|word| !["|", ">"].contains(word));
            let parsed = machineops::cli::Arguments::try_parse_from(words);
            assert_eq!(parsed.err().map(|error| error.to_string()), None, "{path}: {line}");
            checked += 1;
        }
    }
    assert!(checked > 30);
}

#[tokio::test]
async fn the_api_server_accepts_every_manifest_in_the_manual() {
    // With no operator, nothing calls the addresses in them.
    let world = World::bare(json!({})).await;
    let mut checked = 0;
    for (path, page) in pages() {
        for (_, block) in
            blocks(&page).filter(|(language, block)| *language == "yaml" && block.starts_with("apiVersion"))
        {
            let filled = block.replace(", of the file as served>", ">").replace("<64 hex digits>", &"a".repeat(64));
            fs::write(world.lab.dir().join("page.yaml"), filled).unwrap();
            let finished = world.kubectl("create --dry-run=server --validate=strict -f page.yaml").await;
            assert!(finished.success, "{path}: {finished:#?}");
            checked += 1;
        }
    }
    assert!(checked > 8);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let own = Path::new(ROOT).join(&path);
        for link in
            page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|it| !it.contains("://"))
        {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            let has_place = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == place);
            assert!(
                target.exists() && (place.is_empty() || has_place(fs::read_to_string(target).unwrap())),
                "{path}: {link}"
            );
        }
    }
}

#[test]
fn the_runbook_has_every_reason_that_the_code_spells_out() {
    let folders = [
        "src",
        "providers/ssh/src",
        "providers/ssh/remote",
        "providers/awx/src",
        "providers/azure/src",
        "providers/ec2/src",
        "providers/redfish/src",
    ];
    let code: String =
        folders.map(|folder| sources(&Path::new(ROOT).join(folder))).concat().split_whitespace().collect();
    let named = |file: &str| fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
    let (shared, installer) = (named("providers/sdk/src/error.rs"), named("installer/src/error.rs"));
    let makers =
        ["Failure::new(\"", "give_up(\"", "ProviderError::retry(\"", "hold(\"", "Refusal(\"", "failure_of(error,\""];
    let places = makers.map(|maker| (&code, maker)).into_iter().chain([(&shared, "&str = \""), (&installer, "=> \"")]);
    let reasons =
        places.flat_map(|(text, maker)| text.split(maker).skip(1)).map(|rest| rest.split('"').next().unwrap());
    let reasons: BTreeSet<_> = reasons.filter(|it| it.len() > 3 && it.chars().all(char::is_alphabetic)).collect();
    let runbook = named("docs/runbook.md");
    let entries: String =
        runbook.lines().filter_map(|row| row.split(" | ").next().filter(|_| row.starts_with('|'))).collect();
    let missing: Vec<_> = reasons.iter().filter(|reason| !entries.contains(&format!("`{reason}`"))).collect();
    assert!(missing.is_empty() && reasons.len() > 100, "{missing:?} of {}", reasons.len());
}
