//! Proxies, the trust bundle and mDNS, and what hosts send back.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::access::{Puppet, site_with_user_data};
use super::approval;
use super::diagnosis::with;
use crate::lab::{
    Daemon, Proxy, Run, Site, eventually, eventually_says, overlaid, program, unwrapped, workspace,
};

#[test]
fn each_setting_changes_the_iso_and_a_bad_one_is_named_but_not_quoted() {
    let site = Site::start();
    site.infra_env("lab", json!({}));
    let ca = site.config("lab")["ca"].as_str().unwrap().to_owned();
    let etag = || {
        site.iso_url("lab");
        site.get("infraenv/lab")["status"]["isoETag"].to_string()
    };
    let mut etags = std::collections::BTreeSet::from([etag()]);
    for change in [
        json!({"proxy": {"httpProxy": Proxy::URL}}),
        json!({"proxy": {"httpsProxy": Proxy::TLS_URL}}),
        json!({"proxy": {"noProxy": ".example.com, 192.0.2.0/24"}}),
        json!({"additionalTrustBundle": format!("\u{feff}# Company\r\n{}", ca.replace('\n', "\r\n  "))}),
        json!({"additionalNTPSources": ["a.example.com,2001:db8::1"]}),
        json!({"ntpSources": ["192.0.2.1", "a.example.com"]}),
    ] {
        site.patch("infraenv/lab", change.clone());
        assert!(etags.insert(etag()), "{change}");
    }
    let config = site.config("lab");
    assert_eq!((&config["version"], &config["additional_trust_bundle"]), (&json!(1), &json!(ca)));
    assert_eq!(config["ntp_sources"], json!(["192.0.2.1", "a.example.com", "2001:db8::1"]));
    assert!(site.condition("infraenv/lab", "FieldsIgnored").ends_with("spec.pullSecretRef"));

    let key = "-----BEGIN PRIVATE KEY-----\ns3cret\n-----END PRIVATE KEY-----";
    // Each is checked before the last, and so is the one that is named.
    for (change, wanted) in [
        (json!({"ntpSources": ["ntp://s3cret"]}), "server 1 of spec.ntpSources"),
        (json!({"additionalTrustBundle": "s3cret"}), "holds no certificate"),
        (json!({"additionalTrustBundle": format!("{ca}{}", &ca[..200])}), "certificate 2 of"),
        (json!({"additionalTrustBundle": format!("{ca}{key}")}), "holds a private key"),
        (json!({"proxy": {"httpsProxy": "https://a:s3cret@10.0.2.2"}}), "same name or address"),
        (
            json!({"proxy": {"noProxy": "a,http://s3cret"}}),
            "spec.proxy.noProxy has an entry, number 2",
        ),
        (
            json!({"proxy": {"httpProxy": "http://a:s3cret/x@proxy"}}),
            "spec.proxy.httpProxy is not a URL",
        ),
    ] {
        site.patch("infraenv/lab", change);
        let condition = site.await_condition("infraenv/lab", "ImageCreated", wanted);
        assert!(condition.starts_with("False") && !condition.contains("s3cret"), "{condition}");
    }
    assert!(!(site.log() + &site.events()).contains("s3cret"));
}

#[test]
fn hosts_are_installed_through_a_proxy_unless_the_service_is_exempt() {
    let site = site_with_user_data(&[]);
    let proxy = Proxy::start(&site);
    for (number, url, no_proxy, is_used) in [
        (0, Proxy::URL, "10.0.0.0/8", false),
        (1, Proxy::URL, "", true),
        (2, Proxy::TLS_URL, "", true),
    ] {
        let settings = json!({"httpsProxy": url, "noProxy": no_proxy});
        site.patch("infraenv/lab", json!({"proxy": settings, "additionalTrustBundle": proxy.ca}));
        let before = proxy.tunnels();
        let host =
            site.simulate("host", &site.config("lab"), &format!("--hosts 1 --first {number}"));
        let agent = site.await_agents(number + 1).remove(number);
        site.patch(&agent.object(), approval());
        site.await_stage(&agent, "Done");
        assert_eq!(proxy.tunnels() > before, is_used, "{number}");
        assert!(!host.log().contains(Proxy::SECRET));
    }
}

/// The installed system's folder, and a PATH for it whose only client is `client`.
fn callback_folder(site: &Site, name: &str, client: &str, bundle: &Value) -> PathBuf {
    let folder = site.path(name);
    std::fs::create_dir_all(folder.join("bin")).unwrap();
    for program in ["cat", "dirname", "mkdir", "rm", "sleep", client] {
        std::os::unix::fs::symlink(
            Path::new("/usr/bin").join(program),
            folder.join("bin").join(program),
        )
        .unwrap();
    }
    for script in ["run", "call", "call.py"] {
        let source = workspace().join("agent/src/session/callback").join(script);
        std::fs::copy(source, folder.join(script)).unwrap();
    }
    std::fs::copy(site.path("data/ca.crt"), folder.join("ca.crt")).unwrap();
    std::fs::copy(site.path("company.crt"), folder.join("proxy-ca.crt")).unwrap();
    let token = bundle["callback_token"].as_str().unwrap();
    for (file, text) in [
        ("name", "service.muster.internal"),
        ("address", "10.0.2.2:8443"),
        ("path", bundle["callback_path"].as_str().unwrap()),
        ("authorization", &format!("Authorization: Bearer {token}\n")),
    ] {
        std::fs::write(folder.join(file), text).unwrap();
    }
    folder
}

fn call_back(folder: &Path) -> Command {
    let mut env = Command::new("env");
    env.arg(format!("PATH={}", folder.join("bin").display()))
        .arg("/bin/sh")
        .arg(folder.join("run"));
    env
}

/// Approves `host`, and gives the first-boot data of its install.
fn approved_bundle(site: &Site, host: &Puppet) -> Value {
    site.patch(&host.agent.object(), approval());
    let bundle = host.call(&format!("/muster/installs/{}", host.await_install())).succeed();
    serde_json::from_str(&bundle).unwrap()
}

#[test]
fn the_call_back_takes_each_kind_of_proxy_by_curl_and_by_python_and_trusts_only_the_site() {
    let site = site_with_user_data(&[]);
    let (proxy, host) = (Proxy::start(&site), Puppet::enrol(&site, 1));
    let bundle = approved_bundle(&site, &host);

    let system_cas = site.path("system-cas");
    std::fs::create_dir(&system_cas).unwrap();
    std::fs::copy(site.path("data/ca.crt"), system_cas.join("ca-certificates.crt")).unwrap();
    Command::new("openssl").arg("rehash").arg(&system_cas).succeed();

    for client in ["curl", "python3"] {
        let folder = callback_folder(&site, &format!("{client}-misled"), client, &bundle);
        std::fs::write(folder.join("ca.crt"), &proxy.ca).unwrap();
        let mut misled = overlaid(&call_back(&folder), &[(&system_cas, "/etc/ssl/certs")]);
        let misled = Daemon::start(&mut misled, &folder.join("log"));
        eventually_says("unable to get local issuer certificate", || misled.log());
        drop(misled);

        for (number, url) in [None, Some(Proxy::URL), Some(Proxy::TLS_URL)].iter().enumerate() {
            let folder = callback_folder(&site, &format!("{client}-{number}"), client, &bundle);
            url.inspect(|url| std::fs::write(folder.join("proxy"), url).unwrap());
            let before = proxy.tunnels();
            let call = Daemon::start(&mut call_back(&folder), &folder.join("log"));
            let secrets = ["authorization", "proxy"].map(|file| folder.join(file));
            eventually(|| {
                secrets.iter().all(|file| !file.exists()).then_some(()).ok_or(call.log())
            });
            assert_eq!(proxy.tunnels() > before, url.is_some(), "{client} {number}");
        }
    }
    site.await_stage(&host.agent, "Done");
}

#[test]
fn the_resident_takes_each_kind_of_proxy_and_trusts_only_the_site() {
    let site = site_with_user_data(&[]);
    let (proxy, host) = (Proxy::start(&site), Puppet::enrol(&site, 1));
    let bundle = approved_bundle(&site, &host);

    let (own, company) = ("data/ca.crt", "company.crt");
    // The service's own answer, since the host is no cluster's node.
    let reached = "it answered 403 Forbidden";
    for (number, url, [for_service, for_proxy, of_system], wanted) in [
        (0, Proxy::URL, [own, own, own], reached),
        (1, Proxy::TLS_URL, [own, company, own], reached),
        (2, Proxy::TLS_URL, [own, own, company], reached),
        (3, Proxy::TLS_URL, [own, own, own], "TLS with the proxy failed: invalid peer certificate"),
        (4, Proxy::TLS_URL, [company, company, own], "to the service: invalid peer certificate"),
    ] {
        let folder = callback_folder(&site, &format!("resident-{number}"), "curl", &bundle);
        std::fs::write(folder.join("proxy"), url).unwrap();
        std::fs::copy(site.path(for_service), folder.join("ca.crt")).unwrap();
        std::fs::copy(site.path(for_proxy), folder.join("proxy-ca.crt")).unwrap();
        let (before, mut resident) = (proxy.tunnels(), program("muster-resident"));
        resident.arg(&folder).env("SSL_CERT_FILE", site.path(of_system));
        let resident = Daemon::start(&mut resident, &folder.join("log"));
        let log = eventually_says(wanted, || resident.log());
        assert!(wanted != reached || proxy.tunnels() > before, "{number}");
        assert!(!log.contains(Proxy::SECRET), "{log}");
    }
}

#[test]
fn a_hosts_latest_log_is_kept_bounded_and_goes_with_its_agent() {
    let site = site_with_user_data(&[]);
    let (host, other) = (Puppet::enrol(&site, 1), Puppet::enrol(&site, 2));
    let upload = |host: &Puppet, log: &[u8]| {
        host.call("/muster/log").args(["-X", "PUT", "--data-binary", "@-"]).attempt_with(log)
    };
    upload(&host, b"first").unwrap();
    upload(&host, &["é".repeat(400_000).as_bytes(), b"\n\x1b[2J\xffend"].concat()).unwrap();
    assert!(upload(&host, &[b' '; 2 << 20]).unwrap_err().contains("at most 1 MiB"));
    let log = site.host_log(&host.agent.id).unwrap();
    assert!(log.ends_with("é\n [2J\u{fffd}end") && (127 << 10..=128 << 10).contains(&log.len()));

    let name = format!("muster-log-{}", other.agent.id);
    site.kubectl(&format!("create secret generic {name} --from-literal=log=mine")).succeed();
    assert!(upload(&other, b"theirs").unwrap_err().contains("is in the way"));
    assert_eq!(site.host_log(&other.agent.id).unwrap(), "mine");

    site.kubectl(&format!("delete {}", host.agent.object())).succeed();
    eventually_says("NotFound", || site.host_log(&host.agent.id).err().unwrap_or_default());
}

#[test]
fn a_moved_service_is_found_by_mdns_where_it_listens_and_only_if_it_proves_the_ca() {
    let mut site = Site::start();
    site.infra_env("lab", json!({}));
    let config = with(&site.config("lab"), json!({"url": "https://192.0.2.99:8443"}));
    let simulated = site.simulate("simulated", &config, "--hosts 1");
    let agent = Daemon::start(&mut site.real_agent("run", &config), &site.path("agent.log"));
    let found = "Service https://10.0.2.2:8443 (found by mDNS) State";
    eventually_says(found, || unwrapped(&agent.log()));
    site.await_agent();
    let log = eventually_says("cannot reach the service", || simulated.log());
    assert!(!log.contains("enrolled"), "{log}");
    drop((agent, simulated));

    // Another CA's service, announced under this site's tag: the service's key no longer is that of its CA.
    let key = Command::new("openssl")
        .args("genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256".split(' '))
        .succeed();
    let patch = json!({"stringData": {"ca.key": key}}).to_string();
    site.kubectl("-n muster-system patch secret muster-ca --type merge -p").arg(patch).succeed();
    site.kill_service();
    let serve = |flags: &str| {
        let mut command = site.muster(&format!("serve {flags} --data-dir"));
        let log = site.path(&format!("service{flags}.log"));
        let service = Daemon::start(command.arg(site.path("data")), &log);
        eventually(|| {
            Command::new("curl")
                .args(["-sk", "--noproxy", "*", "https://localhost:8443/readyz"])
                .attempt()
        });
        service
    };
    let uses_mdns = || Command::new("ss").arg("-Huln").succeed().contains(":5353");
    let impostor = serve("--listen 0.0.0.0:8443");
    assert!(uses_mdns());
    assert!(unwrapped(&site.real_agent("doctor", &config).fail()).contains("FAILED route"));
    drop(impostor);

    for flags in ["--no-mdns", "--listen 127.0.0.1:8443"] {
        let _service = serve(flags);
        assert!(!uses_mdns(), "{flags}");
    }
}
