//! Objects in which a misspelt key is an error for every client.
//!
//! The API server drops unknown keys unless the client asks for strict validation, and Helm and most libraries do not.
//! A dropped hint could choose another disk, and a dropped policy a weaker erase.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, ValidationRule,
};

const PATHS: [&[&str]; 4] =
    [&["spec", "rootDisk"], &["spec", "erase"], &["spec", "network"], &["spec", "network", "bond"]];

pub fn close_install_settings(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas = crd.spec.versions.iter_mut().filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut());
    for root in schemas {
        for path in PATHS {
            let found = path.iter().try_fold(&mut *root, |schema, key| schema.properties.as_mut()?.get_mut(*key));
            found.into_iter().for_each(close);
        }
    }
    crd
}

/// CEL cannot name a key that the schema lacks, but it counts one that was preserved.
fn close(schema: &mut JSONSchemaProps) {
    let keys: Vec<&str> = schema.properties.iter().flatten().map(|(key, _)| key.as_str()).collect();
    let present: Vec<_> = keys.iter().map(|key| format!("has(self.{key})")).collect();
    let rule = ValidationRule {
        rule: format!("dyn(self).size() == [{}].filter(x, x).size()", present.join(", ")),
        message: Some(format!("a key is misspelt or has no value. The keys are {}", keys.join(", "))),
        ..ValidationRule::default()
    };
    schema.x_kubernetes_validations.get_or_insert_default().push(rule);
    schema.x_kubernetes_preserve_unknown_fields = Some(true);
}
