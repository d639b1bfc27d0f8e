use crate::host::{Host, MIB};
use crate::*;

#[test]
fn a_broken_download_is_resumed_whether_or_not_the_server_knows_ranges() {
    for knows_ranges in [true, false] {
        let file = image();
        let served = file.clone();
        let url = server::http(move |request| match request.range_start {
            None => server::reply(200, &served)[..3 * MIB].into(),
            Some(start) if knows_ranges => server::reply(206, &served[start..]),
            Some(_) => server::reply(200, &served),
        });
        let host = Host::with_disks(&["A"]);
        boot(&host, &install_from(url, &file)).assert_done();
        assert!(host.content(0)[MIB..5 * MIB] == file[MIB..5 * MIB]);
    }
}

#[test]
fn an_image_server_that_no_root_vouches_for_is_refused() {
    let (url, _) = server::https(|_| server::reply(200, &image()));
    boot_leaving_disks_alone(&Host::with_disks(&["A"]), &install_from(url, &image()))
        .assert_failed("ImageUnavailable", &["certificate"]);
}

#[test]
fn a_download_may_break_as_often_as_it_gets_further() {
    let served = image();
    let url = server::http(move |request| {
        let mut reply = server::reply(
            if request.range_start.is_some() { 206 } else { 200 },
            &served[request.range_start.unwrap_or(0)..],
        );
        reply.truncate(MIB / 2);
        reply
    });
    boot(&Host::with_disks(&["A"]), &install_from(url, &image())).assert_done();
}

#[test]
fn the_sites_ca_vouches_for_an_image_server() {
    let (url, ca) = server::https(|_| server::reply(200, &image()));
    let order = edited(install_from(url, &image()), |install| install.image.ca_bundle = ca);
    boot(&Host::with_disks(&["A"]), &order).assert_done();
}

#[test]
fn the_sites_proxy_is_used_but_for_what_it_excludes() {
    let (works, fails) = (|| serve(image()), || server::http(|_| server::reply(403, b"")));
    for (url, proxy, no_proxy) in [(fails(), works(), "other.test"), (works(), fails(), "other.test,127.0.0.0/8")] {
        let order = edited(install_from(url, &image()), |install| {
            (install.image.proxy, install.image.no_proxy) = (Some(proxy), no_proxy.into());
        });
        boot(&Host::with_disks(&["A"]), &order).assert_done();
    }
}

fn with_token(url: String) -> Order {
    edited(install_from(url, &image()), |install| install.image.authorization = Some("SECRET REQUEST-NUMBER".into()))
}

#[test]
fn a_token_that_runs_out_in_mid_download_is_renewed() {
    let url = server::http(|request| match (request.range_start, request.authorization.unwrap().as_str()) {
        (None, _) => server::reply(200, &image())[..3 * MIB].into(),
        (Some(_), "SECRET 1") => server::reply(401, b""),
        (Some(start), _) => server::reply(206, &image()[start..]),
    });
    boot(&Host::with_disks(&["A"]), &with_token(url)).assert_done();

    let refusing = server::http(|_| server::reply(401, b""));
    boot_leaving_disks_alone(&Host::with_disks(&["A"]), &with_token(refusing))
        .assert_failed("ImageUnavailable", &["401"]);
}

fn redirect(to: &str) -> Vec<u8> {
    format!("HTTP/1.1 307 X\r\nlocation: {to}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").into()
}

#[test]
fn a_token_follows_redirects_only_on_its_own_server() {
    let storage = server::http(|request| match (request.path.as_str(), request.authorization) {
        (_, Some(_)) => server::reply(400, b""),
        ("/second", None) => server::reply(200, &image()),
        _ => redirect("/second"),
    });
    let registry = server::http(move |request| match (request.path.as_str(), request.authorization) {
        (_, None) => server::reply(403, b""),
        ("/moved", _) => redirect(&storage),
        _ => redirect("moved"),
    });
    boot(&Host::with_disks(&["A"]), &with_token(registry)).assert_done();

    boot_leaving_disks_alone(&Host::with_disks(&["A"]), &with_token(server::http(|_| redirect("/loop"))))
        .assert_failed("ImageUnavailable", &["307"]);
}
