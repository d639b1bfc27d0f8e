//! The manual against the code.

use std::fs;
use std::path::Path;

fn sources(folder: &Path) -> String {
    let read = |path: &Path| if path.is_dir() { sources(path) } else { fs::read_to_string(path).unwrap() };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn every_rule_in_the_comparison_names_a_test_that_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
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
