//! Generates the API reference from the types.

use serde_json::{Value, json};

use crate::support::assert_committed;

const HEAD: &str = "\
# API reference

Generated from the types. The group is `machineops.dev/v1alpha1`, and every kind is cluster-scoped. **Bold** fields are
required. [Hosts and allocations](api.md) says how the kinds fit together.
";

fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace('|', "\\|")
        .replace("[`", "`")
        .replace("`]", "`")
}

fn type_of(schema: &Value) -> String {
    match (schema["enum"].as_array(), schema["type"].as_str()) {
        (Some(values), _) => {
            values.iter().filter_map(Value::as_str).map(|it| format!("`{it}`")).collect::<Vec<_>>().join(", ")
        }
        (_, Some("array")) => format!("list of {}", type_of(&schema["items"])),
        (_, Some("object")) if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        (_, name) => name.unwrap_or("quantity").to_owned(),
    }
}

fn rows(schema: &Value, path: &str, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_kubernetes_own = ["conditions", "hostSelector", "machineSelector"].contains(&name.as_str());
        let bold = if schema["required"].as_array().is_some_and(|it| it.contains(&json!(name))) { "**" } else { "" };
        let default =
            Some(&field["default"]).filter(|it| path.starts_with("spec") && (it.is_string() || it.is_number()));
        let default =
            default.map(|it| format!(" The default is `{}`.", it.to_string().trim_matches('"'))).unwrap_or_default();
        // Kubernetes' own types bring long descriptions, which are its to give.
        let description = Some(text(&field["description"])).filter(|it| {
            !it.starts_with("Time is")
                && !it.starts_with("MicroTime is")
                && !it.starts_with("Quantity is")
                && !it.starts_with("A label selector is")
        });
        let meaning = format!("{}{default}", description.unwrap_or_default());
        *page += &format!("| {bold}`{path}{name}`{bold} | {} | {} |\n", type_of(field), meaning.trim());
        if !is_kubernetes_own {
            rows(field, &format!("{path}{name}."), page);
            rows(&field["items"], &format!("{path}{name}[]."), page);
        }
    }
}

#[test]
fn the_committed_api_reference_is_that_of_the_types() {
    let mut page = HEAD.to_owned();
    for crd in machineops_crds::all() {
        let schema = &json!(crd.spec.versions[0].schema)["openAPIV3Schema"];
        page += &format!(
            "\n## {}\n\n{}\n\n| Field | Type | Meaning |\n|---|---|---|\n",
            crd.spec.names.kind,
            text(&schema["description"])
        );
        for part in ["spec", "status"] {
            rows(&schema["properties"][part], &format!("{part}."), &mut page);
        }
    }
    assert_committed("docs/reference.md", &page, str::to_owned);
}
