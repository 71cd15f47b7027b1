//! One suite of kubectl and oc commands, with the same results on the embedded store and on a real cluster.

use std::process::Command;

use crate::lab::{Run, Site};

/// What a client prints for `parity.sh`, without what differs between any two runs.
fn transcript(site: &Site, client: &str) -> String {
    let mut bash =
        site.client(Command::new("bash"), concat!(env!("CARGO_MANIFEST_DIR"), "/api/parity.sh"));
    let raw = bash.arg(client).current_dir(site.path("")).succeed();
    let rules = [
        r"s/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/UID/g",
        r"s/[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z/TIME/g",
        r#"s/([rR]esource ?Version\\?"?: *\\?"?)[0-9]+/\1N/g"#,
        r"s/\b([0-9]+m)?[0-9]+s\b/AGE/g",
        r"s/ +/ /g",
        // A cluster does not tell a controller which user made an edit.
        r"s/the token admin, through (\S+)$/the field manager \1, for a user who is not known here/",
        r"s/ as admin\b//g",
    ];
    Command::new("sed").arg("-E").arg(rules.join(";")).attempt_with(raw.as_bytes()).unwrap()
}

#[test]
fn kubectl_and_oc_cannot_tell_the_embedded_store_from_a_cluster() {
    let both = |site: &Site| ["kubectl", "oc"].map(|client| transcript(site, client)).join("\n");
    let (real, embedded) = std::thread::scope(|scope| {
        let embedded = scope.spawn(|| both(&Site::start()));
        let mut site = Site::on_cluster(1);
        site.cluster().start_controllers();
        (both(&site), embedded.join().unwrap())
    });
    assert_eq!(real.matches("the end of the suite").count(), 2, "{real}");
    let pairs =
        embedded.split("\n$ ").zip(real.split("\n$ ")).filter(|(embedded, real)| embedded != real);
    let differences: String = pairs
        .map(|(embedded, real)| format!("\n--- embedded\n{embedded}\n--- real\n{real}"))
        .collect();
    assert!(embedded == real, "{differences}");
}
