//! Importing into a site that has hosts.

use kube::ResourceExt;
use muster_assisted_api::bare_metal::{ERASE_ONCE, REBOOT, RETIRED};
use muster_assisted_api::resources::{BareMetalHost, labels};
use serde_json::{Value, json};

use super::{assert_refused, list_in, settings};
use crate::import::stored::Stored;
use crate::import::{ImportPlan, Objects, clashes};

const FILE: &str = "hostname,mac,bmc,username,password,serial,role,ip,labels\n\
    w0,52:54:00:00:00:0a,192.0.2.1,root,hunter2,S0,worker,198.51.100.10/24,rack=4\n\
    w1,52:54:00:00:00:0b,192.0.2.2,root,hunter2,S1,worker,198.51.100.11/24,rack=4\n";

/// The site after an import of [`FILE`].
fn site() -> Stored {
    let (list, mut stored) = (list_in(FILE.as_bytes(), None).unwrap(), Stored::default());
    for row in &list.rows {
        let Objects { host, secret, network } = Objects::of(row, &list.header, &settings(), None);
        stored.secrets.extend(secret.map(|it| (it.name_any(), it)));
        stored.networks.extend(network.map(|it| (it.name_any(), it)));
        stored.hosts.insert(host.name_any(), host);
    }
    stored
}

fn w0(stored: &mut Stored) -> &mut BareMetalHost {
    stored.hosts.get_mut("w0").unwrap()
}

fn add_agent(stored: &mut Stored, mac: &str, spec: Value, mut status: Value) {
    status["enrolment"] = json!({"identity": {"macAddresses": [mac]}});
    let agent = json!({"metadata": {"name": "id"}, "spec": spec, "status": status});
    stored.agents.insert("id".into(), serde_json::from_value(agent).unwrap());
}

fn plan(file: &str, stored: &Stored) -> Result<ImportPlan, String> {
    let mut list = list_in(file.as_bytes(), None)?;
    clashes::find(&mut list, &settings(), stored);
    list.findings.check().map_err(|error| error.to_string())?;
    Ok(ImportPlan::of(&list, &settings(), stored))
}

#[test]
fn differences_are_shown_field_by_field_without_passwords() {
    assert_eq!(plan(FILE, &site()).unwrap().to_string(), "0 to add, 0 to change, 2 unchanged.\n");
    let file = "hostname,mac,bmc,username,password,role,ip,label:hall\n\
        w0,52:54:00:00:00:0a,192.0.2.1,root,hunter22,,198.51.100.20/24,b\nw2,52:54:00:00:00:0c";
    let shown = plan(file, &site()).unwrap().to_string();
    let expected = "~ w0\n    role: worker -> (none)\n    labels: rack=4 -> hall=b,rack=4\n    password: changed\n    \
        ip: 198.51.100.10/24 -> 198.51.100.20/24\n+ w2  52:54:00:00:00:0c  no role  no BMC\n\
        1 to add, 1 to change, 0 unchanged.\n\nStored but not in the file, and kept (1 host):\n  w1\n";
    assert!(shown.starts_with(expected) && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_new_disk_or_bond_is_shown_and_a_bonded_port_belongs_to_one_host() {
    let file = "hostname,mac,ip,disk,bond,bond ports\nw0,52:54:00:00:00:0a,198.51.100.10/24,sdb,lacp,52:54:00:00:00:0c";
    let shown = plan(file, &site()).unwrap().to_string();
    let expected = "~ w0\n    disk: (none) -> deviceName=/dev/sdb\n    bond: (none) -> 802.3ad\n    \
        bond ports: (none) -> 52:54:00:00:00:0a 52:54:00:00:00:0c\n";
    assert!(shown.starts_with(expected), "{shown}");
    assert_refused(
        plan(&file.replace(":0c", ":0b"), &site()),
        "(bond ports): belongs to the BareMetalHost w1",
    );
}

#[test]
fn a_host_that_loses_its_bmc_is_no_longer_approved_by_pairing() {
    let shown = plan("hostname,mac,bmc\nw0,52:54:00:00:00:0a,", &site()).unwrap().to_string();
    assert!(shown.contains("approval: by pairing -> as the InfraEnv says"), "{shown}");
}

#[test]
fn a_list_without_macs_keeps_the_stored_ones_and_takes_no_agents_name() {
    let file = "hostname,bmc,username,password\nw0,192.0.2.1,root,hunter2";
    assert_eq!(plan(file, &site()).unwrap().edits.len(), 0);
    assert_refused(plan(&file.replace("w0", "w2"), &site()), "belongs to the BareMetalHost w0");
    let mut stored = Stored::default();
    add_agent(&mut stored, "52:54:00:00:00:0f", json!({"hostname": "w0"}), json!({}));
    assert_refused(plan(file, &stored), "the Agent id, which is not paired with this host");
}

#[test]
fn a_host_from_a_manifest_is_read_as_the_service_reads_it() {
    let mut stored = site();
    w0(&mut stored).spec.bmc.as_mut().unwrap().address = "192.0.2.1".into();
    let data = stored.secrets.get_mut("w0-bmc").unwrap().data.as_mut().unwrap();
    data.get_mut("password").unwrap().0.push(b'\n');
    let (address, (_, password)) = stored.logins().next().unwrap();
    assert_eq!([address, password], ["ipmi://192.0.2.1", "hunter2"]);
    let file = "hostname,bmc,username,password\nw2,ipmi://192.0.2.1,root,hunter2";
    assert_refused(plan(file, &stored), "belongs to the BareMetalHost w0");
}

#[test]
fn power_consents_and_retirement_stay() {
    let mut stored = site();
    w0(&mut stored).spec.online = false;
    let marks = [REBOOT, ERASE_ONCE, labels::MANUAL_APPROVAL];
    w0(&mut stored).annotations_mut().extend(marks.map(|key| (key.into(), String::new())));
    stored.hosts.get_mut("w1").unwrap().annotations_mut().insert(RETIRED.into(), String::new());
    let plan = plan(&FILE.replace("worker", "master"), &stored).unwrap();
    let [edit] = &plan.edits[..] else { panic!("{plan}") };
    assert!(!edit.after.host.spec.online);
    assert!(marks.iter().all(|key| edit.after.host.annotations().contains_key(*key)));
    assert!(plan.to_string().contains("Retired, and left as they are (1 host):\n  w1"));
}

#[test]
fn the_preview_says_who_is_installed_hands_off() {
    let mut stored = Stored::default();
    let says = |file: &str, stored: &Stored, what: &str, hosts: &str| {
        let shown = plan(file, stored).unwrap().to_string();
        let mut lines = shown.lines().skip_while(|line| !line.starts_with(what));
        assert_eq!(lines.nth(1).map(str::trim), Some(hosts), "{shown}");
    };
    says(FILE, &stored, "Approved as they appear", "w0 w1");
    stored.infra_env.install_profile_ref = serde_json::from_value(json!({"name": "os"})).unwrap();
    says(FILE, &stored, "INSTALLED", "w0 w1");
    says(&FILE.replace("worker", ""), &stored, "INSTALLED", "w0 w1");
    let expected = "hostname,mac,role\nw0,52:54:00:00:00:0a,worker";
    says(expected, &stored, "Not installed until", "w0");
    add_agent(&mut stored, "52:54:00:00:00:0a", json!({}), json!({"wasApproved": true}));
    says(FILE, &stored, "INSTALLED", "w1");
    add_agent(&mut stored, "52:54:00:00:00:0a", json!({"approved": true}), json!({}));
    says(expected, &stored, "INSTALLED", "w0");
    // The release approved this one, and left it waiting for a role.
    add_agent(&mut stored, "52:54:00:00:00:0a", json!({"approved": true}), json!({"approval": {}}));
    says(&expected.replace("worker", ""), &stored, "Approved as they appear", "w0");
}

#[test]
fn two_rows_may_swap_what_was_mixed_up() {
    let swapped = FILE.replace("w0", "w2").replace("w1", "w0").replace("w2", "w1");
    assert_eq!(plan(&swapped, &site()).unwrap().edits.len(), 2);
}

#[test]
fn a_deleted_hosts_network_gives_way() {
    let mut stored = site();
    stored.hosts.remove("w0");
    assert_eq!(plan(&FILE.replace("w0", "w9"), &stored).unwrap().leftovers, ["w0"]);
    assert_eq!(plan(FILE, &stored).unwrap().leftovers, [""; 0]);
}

#[test]
fn a_row_that_contradicts_the_site_is_refused() {
    let (renamed, replaced) = (FILE.replace("w0", "w9"), FILE.replace(":0a", ":0c"));
    let added = format!("{FILE}w2,52:54:00:00:00:0c");
    type Change = fn(&mut Stored);
    let cases: [(&str, Change, &str); 11] = [
        (&renamed, |_| {}, "row 2, column B (mac): belongs to the BareMetalHost w0"),
        (&renamed, |_| {}, "column H (ip): belongs to the NMStateConfig w0"),
        (
            FILE,
            |it| it.elsewhere.extend(it.hosts.remove("w0")),
            "(bmc): belongs to the BareMetalHost w0 in the namespace",
        ),
        (
            FILE,
            |it| drop(w0(it).labels_mut().insert(labels::INFRA_ENV.into(), "old".into())),
            "of the InfraEnv old",
        ),
        (
            &replaced,
            |it| drop(w0(it).annotations_mut().insert(REBOOT.into(), String::new())),
            "holds a consent",
        ),
        (
            &replaced,
            |it| drop(w0(it).annotations_mut().insert(RETIRED.into(), String::new())),
            "the retired w0",
        ),
        (
            &replaced,
            |it| {
                add_agent(it, "52:54:00:00:00:0a", json!({}), json!({}));
                w0(it).status.get_or_insert_default().agent = Some("id".into());
            },
            "is no port of the machine",
        ),
        (
            &added,
            |it| {
                add_agent(
                    it,
                    "52:54:00:00:00:0c",
                    json!({}),
                    json!({"install": {"hostname": "db"}}),
                )
            },
            "a port of the host db",
        ),
        (
            &added,
            |it| add_agent(it, "52:54:00:00:00:0d", json!({"hostname": "w2"}), json!({})),
            "belongs to the Agent id",
        ),
        (
            FILE,
            |it| it.networks.get_mut("w0").unwrap().labels_mut().clear(),
            "set by the NMStateConfig w0 too",
        ),
        (
            &FILE.replacen("hunter2", "other", 1),
            |it| {
                it.hosts.get_mut("w1").unwrap().spec.bmc.as_mut().unwrap().credentials_name =
                    "w0-bmc".into()
            },
            "would overwrite the Secret w0-bmc",
        ),
    ];
    for (file, change, cause) in cases {
        let mut stored = site();
        change(&mut stored);
        assert_refused(plan(file, &stored), cause);
    }
}
