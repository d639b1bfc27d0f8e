use serde_json::json;

use super::*;

fn converted(yaml: &str) -> (Vec<Value>, String) {
    let (objects, warnings) = convert(parse(yaml).unwrap(), "ours").unwrap();
    (objects, warnings.join("\n"))
}

fn lost(warnings: &str) -> Vec<&str> {
    warnings.lines().filter_map(|line| line.split_once(": ")?.1.strip_suffix(" is not carried over")).collect()
}

#[test]
fn a_bare_metal_host_gives_a_host_and_names_each_field_that_is_lost() {
    let digest = "ab".repeat(32);
    let (objects, warnings) = converted(&format!(
        "apiVersion: v1
kind: List
items:
- {{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{password: hunter2}}}}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {{name: n1, namespace: metal3, labels: {{role: ''}}, annotations: {{inspect.metal3.io: disabled, note: new}}}}
  spec:
    online: true
    bootMode: legacy
    bootMACAddress: 0C:C4:7A:01:02:03
    automatedCleaningMode: disabled
    bmc: {{address: 'redfish-virtualmedia://192.0.2.7/redfish/v1/Systems/1', credentialsName: login}}
    rootDeviceHints: {{deviceName: /dev/sda, serialNumber: S1, minSizeGigabytes: 400, rotational: false}}
    image: {{url: 'https://example.com/a.qcow2', checksum: {digest}, checksumType: sha256}}
  status: {{poweredOn: true}}"
    ));
    assert_eq!(objects[0]["metadata"], json!({"name": "n1", "labels": {"role": ""}, "annotations": {"note": "new"}}));
    let want = json!({
        "redfish": {"url": "https://192.0.2.7", "system": "1", "credentialsRef": {"name": "login"}},
        "rootDisk": {"serial": "S1", "minSize": "400Gi", "rotational": false},
        "network": {"mac": "0c:c4:7a:01:02:03"},
        "erase": {"policy": "None"},
        "management": "Managed",
    });
    assert_eq!(objects[0]["spec"], want);
    assert_eq!(objects[1]["spec"]["template"]["host"]["imageChecksum"], format!("sha256:{digest}"));
    let mut lost = lost(&warnings);
    lost.sort();
    let want = [
        "metadata.annotations.inspect.metal3.io",
        "spec.bootMode",
        "spec.online",
        "spec.rootDeviceHints.deviceName",
        "status",
    ];
    assert_eq!(lost, want);
    assert!(objects.len() == 2 && !warnings.contains("hunter2") && warnings.contains("Secret login: it is left out"));
}

#[test]
fn an_ipmi_address_is_never_taken_for_redfish() {
    for address in ["ipmi://192.0.2.7", "192.0.2.7:623"] {
        let host = json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "n"}, "spec": {"bmc": {"address": address}}});
        let (objects, warnings) = converted(&host.to_string());
        assert_eq!((&objects[0]["spec"]["redfish"], lost(&warnings)), (&Value::Null, vec!["spec.bmc.address"]));
    }
}

#[test]
fn what_has_run_upstream_does_not_run_again() {
    let (objects, warnings) = converted(
        "apiVersion: unbounded-cloud.io/v1alpha3
kind: Machine
metadata: {name: m, labels: {unbounded-cloud.io/site: west}}
spec: {ssh: {host: 192.0.2.7, privateKeyRef: {name: key, namespace: theirs}}, isolation: none}
---
apiVersion: unbounded-cloud.io/v1alpha3
kind: MachineOperation
metadata: {name: o}
spec: {operationKind: HostReboot, machineRef: m}
status: {phase: Complete}
---
apiVersion: unbounded-cloud.io/v1alpha3
kind: MachineAllocation
metadata: {name: a}
spec: {classRef: {name: c}}
status: {providerID: p}
---
",
    );
    assert_eq!(objects.iter().map(|it| &it["kind"]).collect::<Vec<_>>(), ["Host", "MachineOperation"]);
    assert_eq!(objects[0]["metadata"]["labels"], json!({"machineops.dev/site": "west"}));
    assert_eq!(objects[0]["spec"]["ssh"]["privateKeyRef"]["namespace"], "ours");
    assert_eq!(objects[1]["spec"], json!({"operationKind": "HostHardReboot", "hostRef": "m", "cancel": true}));
    assert_eq!(lost(&warnings), ["spec.isolation", "status"]);
    assert!(warnings.contains("kubectl machine adopt"));
}

#[test]
fn input_that_cannot_be_converted_says_why() {
    let host = |spec: &str| {
        format!("{{apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {{name: n1}}, spec: {spec}}}\n")
    };
    let cases = [
        ("just words".to_owned(), "no Kubernetes object"),
        (host("{rootDeviceHints: {minSizeGigabytes: many}}"), "spec.rootDeviceHints.minSizeGigabytes is not valid"),
        ([host("{}"), host("{}")].join("---\n"), "rename one"),
        ("[".repeat(100_000), ""),
        ("kind: Secret\nstringData: {password: hunter2\nkind".to_owned(), "line "),
    ];
    for (yaml, words) in cases {
        let error = parse(&yaml).and_then(|objects| convert(objects, "ours")).unwrap_err();
        assert!(format!("{error:#}").contains(words) && !format!("{error:#}").contains("hunter2"), "{error:#}");
    }
}
