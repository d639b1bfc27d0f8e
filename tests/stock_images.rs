//! Images that have no kubelet, and Sites behind a proxy.

mod mirror;

use std::fs;

use machineops_crds::{Downloads, Flavor, MachineClass};
use serde_json::{Value, json};

use self::mirror::{ARCH, Mirror, NAME, archive, sha256};
use crate::support::World;
use crate::user_data::boot::{Boot, stand_in};
use crate::user_data::inputs::{Inputs, content, parse};

const JOINS: &str = "systemctl restart --no-block kubelet";
const PROGRAMS: [&str; 7] = [
    "usr/local/bin/runc",
    "opt/cni/bin/loopback",
    "opt/cni/bin/portmap",
    "usr/local/bin/containerd",
    "usr/local/bin/containerd-shim-runc-v2",
    "usr/local/bin/ctr",
    "usr/local/bin/kubelet",
];

fn inputs(flavor: Flavor, downloads: Value) -> Inputs {
    let mut inputs = Inputs::all("plain", flavor);
    inputs.cluster.version = "v1.34.3+k3s1".into();
    inputs.bootstrap.recipe.downloads = serde_json::from_value(downloads).unwrap();
    inputs
}

fn all_from(base: &str) -> Value {
    let source = |folder, version: Option<&str>| json!({"mirror": format!("{base}/{folder}/"), "version": version});
    json!({
        "kubelet": source("kubernetes", None),
        "containerd": source("containerd", Some("2.0.0")),
        "runc": source("runc", Some("v1.0.0")),
        "cniPlugins": source("cni", Some("1.0.0")),
    })
}

/// Everything comes from the mirror, whose certificate only the Site's bundle vouches for.
fn mirrored(mirror: &Mirror, flavor: Flavor) -> Inputs {
    let mut inputs = inputs(flavor, all_from(&format!("https://{}", mirror.address)));
    inputs.bootstrap.site.ca_bundle = Some(mirror.ca.clone());
    inputs
}

fn downloads(inputs: &mut Inputs) -> &mut Downloads {
    inputs.bootstrap.recipe.downloads.as_mut().unwrap()
}

#[track_caller]
fn assert_says(printed: &str, words: &[&str]) {
    assert!(words.iter().all(|word| printed.contains(word)), "wanted {words:?} in {printed}");
}

#[track_caller]
fn assert_stops(boot: &Boot, inputs: &Inputs, cause: &str) {
    let printed = boot.run(&inputs.config());
    assert_says(&printed, &[cause, "will not join"]);
    assert!(!printed.contains(JOINS) && !boot.path("var/lib/machineops/may-join").exists(), "{printed}");
    let left = ["usr/local/bin", "opt/cni/bin"].into_iter().flat_map(|it| fs::read_dir(boot.path(it))).flatten();
    for name in left.map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        assert!(!name.starts_with('.') && !name.ends_with(".partial"), "{name} is left");
    }
}

#[test]
fn a_stock_image_gets_all_that_a_kubelet_needs_and_a_second_run_fetches_nothing() {
    for (flavor, joins) in [(Flavor::Kubelet, JOINS), (Flavor::Kubeadm, "kubeadm join --config")] {
        let (mirror, boot) = (Mirror::start(), Boot::stock());
        let config = mirrored(&mirror, flavor).config();
        assert_says(&boot.run(&config), &["modprobe -a overlay br_netfilter", "systemctl enable containerd", joins]);
        for path in PROGRAMS {
            let printed = std::process::Command::new(boot.path(path)).output().expect(path).stdout;
            assert_eq!(String::from_utf8(printed).unwrap().trim(), path.rsplit('/').next().unwrap());
        }
        assert_says(&boot.read("etc/containerd/config.toml"), &["SystemdCgroup = true"]);
        assert_says(&boot.read("etc/systemd/system/containerd.service"), &["[Service]\n", "\nDelegate=yes\n"]);
        assert_says(&boot.read("etc/systemd/system/kubelet.service"), &["\nRestart=always\n", "\n[Install]\n"]);
        assert_says(&boot.read("etc/sysctl.d/99-zz-machineops.conf"), &["net.ipv4.ip_forward=1\n"]);
        for path in ["usr/local/bin/kubeadm", "etc/systemd/system/kubelet.service.d/10-kubeadm.conf"] {
            assert_eq!(boot.path(path).exists(), flavor == Flavor::Kubeadm, "{path}");
        }

        mirror.state().requests.clear();
        assert_says(&boot.run(&config), &["systemctl start containerd", joins]);
        assert_eq!(mirror.state().requests, []);
    }
}

#[test]
fn what_the_image_has_is_left_alone() {
    let own = [
        "usr/lib/systemd/system/kubelet.service",
        "lib/systemd/system/containerd.service",
        "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
        "etc/containerd/config.toml",
    ];
    let (mirror, boot, text) = (Mirror::start(), Boot::new(), "ExecStart kubeadm-flags.env");
    own.iter().for_each(|path| boot.write(path, text, 0o644));
    assert_says(&boot.run(&mirrored(&mirror, Flavor::Kubeadm).config()), &["kubeadm join"]);
    assert_eq!(own.map(|path| boot.read(path)), [text; 4]);
    assert!(!boot.path("etc/systemd/system").exists());
    assert_eq!(mirror.state().requests, []);

    let boot = Boot::stock();
    boot.write("usr/bin/crio", "", 0o755);
    assert_says(&boot.run(&mirrored(&mirror, Flavor::Kubelet).config()), &[JOINS]);
    assert!(mirror.state().requests.iter().all(|(path, _)| path.contains("kubelet")));
    assert!(!boot.path("etc/containerd").exists());

    let boot = Boot::stock();
    ["usr/sbin/runc", "opt/cni/bin/bridge"].iter().for_each(|path| boot.write(path, "own", 0o755));
    assert_says(&boot.run(&mirrored(&mirror, Flavor::Kubelet).config()), &[JOINS]);
    assert!(!boot.path("usr/local/bin/runc").exists() && boot.path("opt/cni/bin/portmap").exists());
    assert_eq!(boot.read("opt/cni/bin/bridge"), "own");
}

#[test]
fn a_changed_or_missing_file_stops_the_join_and_a_rerun_fetches_only_the_rest() {
    let mirror = Mirror::start();
    let inputs = mirrored(&mirror, Flavor::Kubelet);
    let programs = [("runc", 0), ("cni", 1), ("containerd", 3), ("kubelet", 6)];
    for (step, (name, program)) in programs.into_iter().enumerate() {
        let boot = Boot::stock();
        let paths = mirror.state().files.keys().filter(|path| path.contains(name)).cloned().collect::<Vec<_>>();
        let [file, listing] = paths.try_into().unwrap();
        for (path, wrong, cause) in [
            // runc's list has that digest, under another name.
            (&file, Some(b"another file".to_vec()), "has the SHA-256"),
            (&file, None, "404"),
            (&listing, Some(b"<html>Please log in</html>".to_vec()), "lists no SHA-256"),
        ] {
            let right = mirror.state().files.remove(path).unwrap();
            mirror.state().files.extend(wrong.map(|wrong| (path.clone(), wrong)));
            assert_stops(&boot, &inputs, cause);
            assert!(!boot.path(PROGRAMS[program]).exists());
            mirror.state().files.insert(path.clone(), right);
        }
        mirror.state().requests.clear();
        assert_says(&boot.run(&inputs.config()), &[JOINS]);
        assert_eq!(mirror.state().requests.len(), 2 * (programs.len() - step), "{name}");
    }
}

#[test]
fn a_mirror_is_believed_only_as_far_as_it_is_proven() {
    let mirror = Mirror::start();
    let mut inputs = mirrored(&mirror, Flavor::Kubelet);
    inputs.bootstrap.site.ca_bundle = None;
    assert_stops(&Boot::stock(), &inputs, "CERTIFICATE_VERIFY_FAILED");

    // For a default version, the operator's digest wins over the mirror's list.
    let mut inputs = mirrored(&mirror, Flavor::Kubelet);
    downloads(&mut inputs).runc.as_mut().unwrap().version = None;
    let files = mirror.state().files.clone();
    mirror.state().files.extend(files.into_iter().map(|(path, content)| (path.replace("v1.0.0", "v1.4.3"), content)));
    assert_stops(&Boot::stock(), &inputs, "has the SHA-256");

    let mut inputs = mirrored(&mirror, Flavor::Kubelet);
    let (empty, url) = (archive(&["bin/ctr"]), format!("http://{}/empty.tgz", mirror.address));
    downloads(&mut inputs).containerd = serde_json::from_value(json!({"url": url, "sha256": sha256(&empty)})).unwrap();
    mirror.state().files.insert("/empty.tgz".into(), empty);
    assert_stops(&Boot::stock(), &inputs, "holds no containerd");

    let plain = format!("http://{}/runc/v1.4.3/runc.sha256sum", mirror.address);
    mirror.state().redirects.insert("/runc/v1.0.0/runc.sha256sum".into(), plain);
    assert_stops(&Boot::stock(), &inputs, "is redirected to http://");
}

#[test]
fn a_download_that_is_cut_short_is_tried_again() {
    let (mirror, boot) = (Mirror::start(), Boot::stock());
    let mut inputs = mirrored(&mirror, Flavor::Kubelet);
    let url = format!("http://{}/runc/v1.0.0/runc.{ARCH}", mirror.address);
    let runc = json!({"url": url, "sha256": sha256(stand_in("runc").as_bytes())});
    downloads(&mut inputs).runc = serde_json::from_value(runc).unwrap();
    mirror.state().cuts = usize::MAX;
    assert_stops(&boot, &inputs, "cut short");
    mirror.state().cuts = 2;
    assert_says(&boot.run(&inputs.config()), &["cut short", JOINS]);
    assert_eq!(boot.read("usr/local/bin/runc"), stand_in("runc"));
}

#[test]
fn downloads_go_through_the_sites_proxy_unless_their_host_is_exempt() {
    let mirror = Mirror::start();
    let port = mirror.address.port();
    // Only the proxy leads beyond loopback, so a download that is exempt from it fails.
    for (host, no_proxy, is_proxied, arrives) in [
        (NAME, "irror.invalid", true, true),
        (NAME, "*.invalid", false, false),
        (NAME, NAME, false, false),
        ("192.0.2.1", "192.0.2.128/25", true, true),
        ("192.0.2.1", "192.0.2.0/25", false, false),
        (&format!("localhost:{port}"), "other", false, true),
        (&format!("127.0.0.1:{port}"), "other", false, true),
    ] {
        let mut inputs = inputs(Flavor::Kubelet, all_from(&format!("https://{host}")));
        let path = format!("/kubernetes/v1.34.3/bin/linux/{ARCH}/kubelet");
        let kubelet = json!({"url": format!("http://{host}{path}"), "sha256": sha256(stand_in("kubelet").as_bytes())});
        downloads(&mut inputs).kubelet = serde_json::from_value(kubelet).unwrap();
        let site = json!({"proxy": format!("http://{}", mirror.address), "noProxy": [no_proxy], "caBundle": mirror.ca});
        inputs.bootstrap.site = serde_json::from_value(site).unwrap();
        let printed = Boot::stock().run(&inputs.config());
        assert_eq!(printed.contains(JOINS), arrives, "{host} {no_proxy}: {printed}");
        let requests = std::mem::take(&mut mirror.state().requests);
        assert_eq!(
            requests.iter().map(|request| request.1).collect::<Vec<_>>(),
            vec![is_proxied; 7 * usize::from(arrives)]
        );
    }
}

#[test]
fn swap_goes_off_for_good_unless_the_clusters_kubelets_allow_it() {
    let fstab = "UUID=1 / ext4 defaults 0 1\n/swap.img\tnone\tswap\tsw 0 0\n# /old none swap sw 0 0\n";
    for must_go in [true, false] {
        let (boot, mut inputs) = (Boot::new(), Inputs::all("plain", Flavor::Kubelet));
        inputs.cluster.kubelet_config.insert("failSwapOn".into(), json!(must_go));
        boot.write("proc/swaps", "Filename Type Size Used Priority\n/swap.img file 1024 0 -2\n", 0o644);
        boot.write("etc/fstab", fstab, 0o644);
        let printed = boot.run(&inputs.config());
        assert_eq!([printed.contains("swapoff -a"), printed.contains("mask swap.target")], [must_go; 2], "{printed}");
        assert_eq!(boot.read("etc/fstab"), if must_go { fstab.replace("/swap", "#/swap") } else { fstab.into() });
    }
}

#[test]
fn pods_get_the_real_name_servers_whichever_resolver_the_image_has() {
    let mut inputs = Inputs::all("plain", Flavor::Kubelet);
    let mut resolver = |of_cluster: &str, boot: &Boot| {
        inputs.cluster.kubelet_config.insert("resolvConf".into(), json!(of_cluster));
        boot.run(&inputs.config());
        boot.read(parse(content(&inputs.config(), "config.yaml"))["resolvConf"].as_str().unwrap())
    };
    let boot = Boot::new();
    boot.write("etc/resolv.conf", "plain", 0o644);
    boot.write("etc/special.conf", "special", 0o644);
    assert_eq!(resolver("/run/systemd/resolve/resolv.conf", &boot), "plain");
    boot.write("run/systemd/resolve/resolv.conf", "behind the stub", 0o644);
    assert_eq!(resolver("/etc/resolv.conf", &boot), "behind the stub");
    assert_eq!(resolver("/etc/special.conf", &boot), "special");
}

#[test]
fn the_defaults_are_the_projects_own_releases() {
    let mut inputs = inputs(Flavor::Kubeadm, Value::Null);
    inputs.bootstrap.kubernetes_version = Some("1.33.2-eks-113cf36".into());
    let urls = [
        "'https://dl.k8s.io/release/v1.33.2/bin/linux/{arch}/kubelet.sha256'",
        "'https://dl.k8s.io/release/v1.33.2/bin/linux/{arch}/kubeadm'",
        "'https://github.com/containerd/containerd/releases/download/v2.3.6/containerd-static-2.3.6-linux-{arch}.tar.gz'",
        "'https://github.com/opencontainers/runc/releases/download/v1.4.3/runc.{arch}'",
        "'https://github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-{arch}-v1.9.1.tgz'",
    ];
    assert_says(&inputs.text(), &urls);
}

#[test]
fn a_download_that_nothing_would_prove_is_refused() {
    for (downloads, words) in [
        (json!({"kubelet": {"mirror": "http://mirror.invalid"}}), ["downloads.kubelet", "give a sha256"]),
        (json!({"runc": {"mirror": "http://mirror.invalid", "version": "1.0.0"}}), ["downloads.runc", "give a sha256"]),
        (json!({"cniPlugins": {"url": "https://mirror.invalid/a"}}), ["downloads.cniPlugins", "needs a sha256"]),
        (json!({"containerd": {"version": "2.1"}}), ["downloads.containerd", "all three numbers"]),
    ] {
        assert_says(&format!("{:#}", inputs(Flavor::Kubelet, downloads.clone()).render().unwrap_err()), &words);
        inputs(Flavor::Agent, downloads).render().unwrap();
    }
}

#[tokio::test]
async fn a_site_and_its_layers_reach_the_host_within_ec2s_limit_and_a_slip_shows_before_the_drain() {
    let world = World::start(1, &[]).await;
    world.lab.apply(include_str!("kubeadm-cluster.yaml")).await.unwrap();
    let mirror = Mirror::start();
    let site = json!({
        "proxy": format!("http://{}", mirror.address),
        "noProxy": ["127.0.0.1"],
        "caBundle": mirror.ca,
        "ntpServers": ["time.invalid"],
        "userData": {"downloads": all_from(&format!("https://{NAME}"))},
    });
    world.create("Site", "west", site).await;
    let class = json!({
        "provider": "Redfish",
        "siteRef": {"name": "west"},
        "hostSelector": {},
        "configurationRef": {"name": "worker"},
        "userData": {"downloads": {"containerd": {"version": "2.1.0"}, "runc": {"sha256": "1".repeat(64)}}},
    });
    world.create("MachineClass", "west", class).await;
    let node = world.allocate_from("west", "web").await;

    let user_data = world.sim().user_data().unwrap();
    println!("The user data has {} bytes", user_data.len());
    assert!(user_data.len() <= 16 << 10);
    let merged = [
        format!("CONTAINERD_URL='https://{NAME}/containerd/v2.1.0/"),
        format!("RUNC_URL='https://{NAME}/runc/v1.4.3/runc.{{arch}}' RUNC_PROOF='{}'", "1".repeat(64)),
        format!("KUBELET_URL='https://{NAME}/kubernetes/v1.34."),
    ];
    assert_says(&user_data, &merged.each_ref().map(String::as_str));
    let config = parse(&user_data);
    assert_says(content(&config, "proxy.conf"), &[",10.96.0.0/12,", ",10.244.0.0/16,", ",fd00:244::/56,", &node]);
    assert_eq!(config["ntp"]["servers"], json!(["time.invalid"]));
    assert_eq!(content(&config, "site-ca.crt"), mirror.ca);

    let kubelet = |download: Value| json!({"spec": {"userData": {"downloads": {"kubelet": download}}}});
    for url in
        ["mirror.invalid", "ftp://mirror.invalid", "https://me:secret@mirror.invalid", "https://a/b?c", "https://a/b c"]
    {
        let refusal = world.try_patch::<MachineClass>("west", kubelet(json!({"mirror": url}))).await.unwrap_err();
        assert_says(&refusal.to_string(), &["downloads.kubelet.mirror"]);
    }
    world.patch::<MachineClass>("west", kubelet(json!({"mirror": format!("http://{NAME}")}))).await;
    world.allocation_shows("web", "Drifted", "ClassRevisionChanged").await;
    world.fails_harmlessly(&node, "machine replace web --force", &["BootstrapDataFailed", "give a sha256"]).await;
}
