//! No client stalls another.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;

use crate::lab::{Image, Run, Site, eventually, eventually_says};

/// Each is named for what makes it exceed its budget.
pub(super) const COSTLY_QUERIES: [(&str, &str); 3] = [
    ("loop", "last(range(1e15)) > 0"),
    // It would be done well within its time.
    ("memory", r#""0123456789" * 20000000 | utf8bytelength > 0"#),
    ("stack", "def f: 1 + f; f > 0"),
];

pub(super) fn classify(site: &Site, name: &str, query: &str) {
    site.apply(&json!({
        "apiVersion": "agent-install.openshift.io/v1beta1", "kind": "AgentClassification", "metadata": {"name": name},
        "spec": {"labelKey": name, "labelValue": "yes", "query": query},
    }));
}

#[track_caller]
pub(super) fn await_labelled(site: &Site, label: &str, count: usize) {
    let list =
        format!("get agents -o name -l agentclassification.agent-install.openshift.io/{label}");
    eventually(|| {
        let found = site.kubectl(&list).succeed().lines().count();
        (found == count).then_some(()).ok_or(format!("{found} Agents have {label}"))
    });
}

#[test]
fn more_hosts_than_open_files_are_told_so_and_lock_no_operator_out() {
    let mut site = Site::start();
    let service = site.take_replica(0);
    let limit = |files| site.shell(&format!("prlimit --pid {} --nofile={files}:", service.id()));
    limit(120).succeed();
    let hosts = super::populate(&site, "--hosts 130");
    let reason = "60 hosts are connected, which is all that the service's limit of 120 open files";
    eventually_says(reason, || hosts.log());
    assert!(site.log().contains(reason));
    let enrolled = site.kubectl("get agents -o name --request-timeout=60s").succeed();
    assert!(enrolled.lines().count() < 130);
    limit(1024).succeed();
    site.await_agents(130);
}

#[test]
fn a_costly_query_ends_in_a_condition_and_stops_nothing_else() {
    let (_hosts, mut site) = super::populated(&[], 5);
    let agents = site.await_agents(5);
    COSTLY_QUERIES.iter().for_each(|(name, query)| classify(&site, name, query));
    classify(&site, "one", r#".hostname != "sim-2" or last(range(1e15)) > 0"#);
    classify(
        &site,
        "modest",
        r#"("0123456789" * 2000000 | utf8bytelength > 0) and env.PATH == null"#,
    );
    classify(&site, "nested", &"[".repeat(100_000));
    site.patch(&agents[0].object(), super::approval());
    site.await_stage(&agents[0], "Done");
    for (name, _) in COSTLY_QUERIES {
        site.await_condition(
            &format!("agentclassification/{name}"),
            "QueryErrors",
            "True QueryTooCostly",
        );
        await_labelled(&site, &format!("{name}=QUERYERROR-yes"), 5);
    }
    site.await_condition("agentclassification/nested", "QueryErrors", "True InvalidSpec");
    await_labelled(&site, "modest=yes", 5);
    await_labelled(&site, "one=yes", 4);

    site.stop_replica(0);
    site.start_service();
    classify(&site, "loop", "true");
    await_labelled(&site, "loop=yes", 5);
    site.await_condition("agentclassification/loop", "QueryErrors", "False");
}

/// Answers every request with an image that comes a byte at a time, and reports each.
fn dripping_mirror() -> mpsc::Receiver<()> {
    let (listener, (report, requests)) =
        (TcpListener::bind("10.0.2.2:8001").unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = report.send(());
            std::thread::spawn(move || {
                let _ = std::io::Read::read(&mut stream, &mut [0; 4096]);
                let mut piece = &b"HTTP/1.1 200 OK\r\nContent-Length: 100000000\r\n\r\n"[..];
                while stream.write_all(piece).is_ok() {
                    std::thread::sleep(Duration::from_millis(500));
                    piece = b"0";
                }
            });
        }
    });
    requests
}

#[test]
fn mirrors_that_drip_keep_no_other_profile_waiting() {
    let site = Site::start();
    let (requests, good) = (dripping_mirror(), site.tiny_image("good.raw"));
    for name in ["one", "two"] {
        let url = format!("http://10.0.2.2:8001/{name}.raw");
        site.profile(name, &Image { url, checksum: good.checksum.clone() }, json!({}));
        requests.recv().unwrap();
    }
    let checksum = "http://10.0.2.2:8001/SHA256SUMS".into();
    site.profile("sums", &Image { url: good.url.clone(), checksum }, json!({}));
    site.profile("good", &good, json!({}));
    site.await_condition("installprofile/good", "Ready", "True");
    site.await_condition("installprofile/one", "Ready", "being fetched");
    site.await_condition("installprofile/sums", "Ready", "the sums file did not arrive");
}

/// Each waits out the service's patience of a minute.
mod full {
    use std::io::Read;
    use std::net::TcpStream;

    use super::*;
    use crate::lab::Daemon;

    #[test]
    fn clients_that_stop_are_dropped_or_give_way() {
        let site = Site::start_with(&["--media-listen", "0.0.0.0:8080"]);
        site.infra_env("lab", json!({}));
        let url = site.iso_url("lab");
        let mut reader = TcpStream::connect("10.0.2.2:8080").unwrap();
        write!(reader, "GET {url} HTTP/1.1\r\nHost: muster\r\n\r\n").unwrap();
        reader.read_exact(&mut [0; 100]).unwrap();
        let downloads = || Command::new("ss").args(["-Htn", "sport = :8080"]).succeed();
        assert_eq!(downloads().lines().count(), 1);

        let mut upload = site.api("/api/v1/namespaces/lab/secrets");
        upload.args(["-H", "Content-Length: 100", "--json", "{"]);
        let upload = Daemon::start(&mut upload, &site.path("upload.log"));

        let feed = || {
            let mut curl = site.api("/console/api/feed");
            curl.arg("--no-buffer");
            curl
        };
        let suspend = |number| {
            let browser = Daemon::start(&mut feed(), &site.path(&format!("feed-{number}.log")));
            eventually_says("overview", || browser.log());
            browser.signal("STOP");
            browser
        };
        let _browsers: Vec<_> = (0..100).map(suspend).collect();

        eventually_says("overview", || feed().args(["--max-time", "5"]).fail());
        eventually_says("did not arrive within 60 s", || upload.log());
        eventually(|| downloads().is_empty().then_some(()).ok_or("the reader stays".into()));
    }
}
