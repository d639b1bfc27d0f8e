use std::fs;

use machineops_crds::{Host, HostState};
use machineops_lab::bmc::BmcConfig;
use machineops_lab::{LabConfig, Servers};
use serde_json::{Value, json};

use crate::support::{World, offline};

async fn import_offline(bytes: &[u8]) -> crate::support::Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    offline(&format!("host import {} --dry-run -o json", file.path().display())).await
}

#[tokio::test]
async fn an_import_is_rehearsed_with_no_cluster_and_shows_no_password() {
    let clean = "name,bmc,username,password,rack,mac\nr1-07,192.0.2.7,root,hünter2,r1,0c:c4:7a:01:02:03\nr1-08,192.0.2.8,,,r1,\n";
    let finished = import_offline(clean.as_bytes()).await;
    assert!(!format!("{finished:?}").contains("nter2"));
    let printed = finished.succeeded();
    let list: Value = serde_json::from_str(&printed).unwrap();
    let [secret, own, shared] = &list["items"].as_array().unwrap()[..] else { panic!("{list}") };
    assert_eq!(
        (&list["kind"], &secret["stringData"]),
        (&json!("List"), &json!({"username": "root", "password": "(hidden)"}))
    );
    assert_eq!([own, shared].map(|host| &host["spec"]["redfish"]["credentialsRef"]["name"]), ["r1-07-bmc", "bmc"]);

    let excel = "\u{feff}Servers;;;;;\r\n\r\nName;BMC;Username;Password;Rack;MAC\r\nR1-07;192.0.2.7;root;hünter2;r1;0CC4.7A01.0203\r\n;;;;;\r\nR1-08;https://192.0.2.8/;-;N/A;r1;n/a\r\n";
    let unicode_text: Vec<u8> = excel.replace(';', "\t").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [excel.as_bytes(), &unicode_text] {
        assert_eq!(import_offline(bytes).await.succeeded(), printed);
    }

    let faulty = "name,bmc,username,password,mac\na,192.0.2.1\nb,192.0.2.1\n\nc,,root,,zz\na,192.0.2.3\n";
    let words = [
        "row 3: row 2 has the same bmc",
        "row 5: the bmc is missing",
        "row 5: give both",
        "row 5: \"zz\"",
        "row 6: row 2 has the same name",
        "3 rows",
    ];
    import_offline(faulty.as_bytes()).await.failed_with(&words);
    import_offline(&vec![b'a'; (8 << 20) + 1]).await.failed_with(&["8 MiB"]);
}

#[tokio::test]
async fn an_import_checks_every_row_first_offers_nothing_and_may_be_repeated() {
    let mut world = World::empty(LabConfig { servers: Servers::Simulated(2), ..LabConfig::default() }).await;
    world.start_operator(&[]).await;
    let BmcConfig { username, password, .. } = BmcConfig::default();
    let [first, second] = [0, 1].map(|index| world.lab.servers()[index].bmc.url());
    let import = async |rows: &[(&str, &str, &str)]| {
        let rows: String =
            rows.iter().map(|(name, bmc, rack)| format!("{name},{bmc},{username},{password},{rack}\n")).collect();
        fs::write(world.lab.dir().join("hosts.csv"), format!("name,bmc,username,password,rack\n{rows}")).unwrap();
        world.kubectl("machine host import hosts.csv -l pool=workers").await
    };
    import(&[("a", &first, "r1"), ("b", &second, "rack 1")]).await.failed_with(&[
        "row 3",
        "rack 1",
        "Nothing was imported",
    ]);
    assert!(world.list::<Host>().await.is_empty());

    assert_eq!(import(&[("a", &first, "r1")]).await.succeeded(), "host/a created\n");
    world.host_becomes("a", HostState::Registered).await;
    import(&[("a", &second, "r1")]).await.failed_with(&["row 2: Host a has another BMC"]);
    import(&[("b", &first, "r1")]).await.failed_with(&["row 2: Host a has the same bmc"]);
    world.kubectl("create secret generic b-bmc -n machineops-system").await.succeeded();
    import(&[("b", &second, "r1")]).await.failed_with(&["b-bmc was not made by an import"]);
    assert_eq!(
        import(&[("a", &first, "r2"), ("c", &second, "r1")]).await.succeeded(),
        "host/a configured\nhost/c created\n"
    );
    world.host_becomes("c", HostState::Registered).await;

    world.kubectl("annotate host c machineops.dev/quarantine=broken").await.succeeded();
    world.kubectl("machine host offer -l pool=workers").await.failed_with(&["--force", "c was set aside"]);
    world.kubectl("machine host offer -l pool=workers --force").await.succeeded();
    world.kubectl("machine host trust -l pool=workers --force").await.failed_with(&["nothing to trust"]);
    assert_eq!(
        import(&[("a", &first, "r2"), ("c", &second, "r1")]).await.succeeded(),
        "host/a unchanged\nhost/c unchanged\n"
    );
    world.host_becomes("a", HostState::Available).await;
    assert!(!world.get::<Host>("c").await.unwrap().spec.allow_erase);
    assert_eq!(world.all_changes(), [(vec![], 0), (vec![], 0)]);

    world
        .lab
        .apply(
            &world.lab.manifests().split("---").filter(|it| !it.contains("kind: Host")).collect::<Vec<_>>().join("---"),
        )
        .await
        .unwrap();
    fs::write(world.lab.dir().join("disks.csv"), format!("name,bmc,disk_serial\na,{first},DATA1")).unwrap();
    world.kubectl("machine host import disks.csv").await.failed_with(&["row 2: Host a is offered with another disk"]);
    world.allocate("web").await;
    world.kubectl("machine host import hosts.csv --site east").await.failed_with(&["row 2: Host a is allocated"]);
}

#[tokio::test]
async fn adding_a_host_tells_whether_it_answers() {
    let mut world = World::empty(LabConfig::default()).await;
    world.start_operator(&[]).await;
    let add = format!("machine host add a --bmc {} --rack r1 -l pool=workers", world.bmc().url());
    world.kubectl(&format!("{add} --dry-run=server")).await.succeeded();
    world.kubectl(&add).await.failed_with(&["AuthSecretNotFound", "kubectl machine describe host/a"]);
    world.kubectl("delete host a").await.succeeded();
    world.lab.apply(world.lab.manifests().split("---").next().unwrap()).await.unwrap();
    assert!(world.kubectl(&add).await.succeeded().contains("Host a (serial LAB0001) answers."));
    world.host_becomes("a", HostState::Registered).await;
}
