//! `muster import`, with mock BMCs and imaginary hosts.

use std::process::Command;

use muster_redfish::mock::{Boot, PASSWORD, USERNAME};
use serde_json::{Value, json};

use crate::lab::{RedfishMock, Run, Site, eventually, eventually_says, workspace};

const HEADER: &str = "hostname,mac,bmc,username,password,serial,role,labels,ip";

/// The BMCs of the first imaginary hosts.
struct Rack {
    bmcs: Vec<RedfishMock>,
    site: Site,
}

fn mac(number: usize) -> String {
    format!("02:00:00:00:{number:02x}:00")
}

impl Rack {
    fn new(running: &[bool]) -> Self {
        let site = Site::start_with(&["--media-listen", "0.0.0.0:8080"]);
        site.tiny_lab();
        let start = |number: usize| RedfishMock::of_host(number, |it| it.running = running[number]);
        Self { bmcs: (0..running.len()).map(start).collect(), site }
    }

    /// A list of `count` workers. Those beyond the BMCs are expected hosts.
    fn list(&self, count: usize) -> String {
        let row = |number: usize| {
            let login = |bmc: &RedfishMock| format!("{},{USERNAME},{PASSWORD}", bmc.address());
            let bmc = self.bmcs.get(number).map_or(",,".into(), login);
            format!("w{number},{},{bmc},SIM{number:08},worker,rack=4,\n", mac(number))
        };
        format!("{HEADER}\n{}", (0..count).map(row).collect::<String>())
    }

    fn command(&self, list: &str, flags: &str) -> Command {
        std::fs::write(self.site.path("rack.csv"), list).unwrap();
        let mut command =
            self.site.muster(format!("import rack.csv --infraenv lab {flags}").trim());
        command.current_dir(self.site.path(""));
        command
    }

    #[track_caller]
    fn import(&self, list: &str, flags: &str, says: &[&str]) -> String {
        let output = self.command(list, flags).succeed();
        assert!(
            says.iter().all(|text| output.contains(text)) && !output.contains(PASSWORD),
            "{output}"
        );
        output
    }

    /// Runs it on a terminal, where the user gives these answers.
    fn answer(&self, list: &str, answers: &str) -> Result<String, String> {
        let import = self.command(list, "");
        let mut terminal =
            self.site.client(Command::new("script"), "--quiet --return /dev/null --command");
        terminal.arg(format!("{} import rack.csv --infraenv lab", import.get_program().display()));
        terminal.current_dir(self.site.path("")).attempt_with(answers.as_bytes())
    }

    fn agent(&self, host: &str) -> Value {
        let name = eventually(|| {
            let status = self.site.get(&format!("bmh/{host}"))["status"].take();
            status["agent"].as_str().map(String::from).ok_or(status.to_string())
        });
        self.site.get(&format!("agent/{name}"))
    }

    fn iso_boots(&self, number: usize) -> usize {
        self.bmcs[number].truth().boots.iter().filter(|it| matches!(it, Boot::Iso(_))).count()
    }
}

#[test]
fn a_rack_is_imported_installed_and_imported_again() {
    let rack = Rack::new(&[false, true]);
    let (site, list) = (&rack.site, rack.list(4));
    assert!(rack.command(&list, "").fail().contains("--yes"));
    assert!(rack.command(&list.replace(&mac(3), "x"), "--yes").fail().contains("row 5, column B"));
    rack.import(&list, "--diff", &["4 to add", "INSTALLED with no further question"]);
    assert_eq!(site.get("bmh")["items"], json!([]));

    let shown = rack.import(&list, "--yes", &["They are left running", "0 of 4 are here"]);
    let running =
        shown.split_once("These are running").unwrap().1.split_once("They are").unwrap().0;
    assert!(running.contains("w1 ") && !running.contains("w0 "), "{shown}");
    eventually_says("1", || rack.iso_boots(0).to_string());
    assert_eq!(rack.bmcs[1].truth().writes, [""; 0]);
    rack.import(&list, "--restart-running", &["4 unchanged", "w1 is being restarted"]);
    eventually_says("1", || rack.iso_boots(1).to_string());

    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 3");
    let agents = site.await_agents(3);
    assert_eq!(site.await_stage(&agents[0], "Done")["install"]["hostname"], "w0");
    assert_eq!(site.await_stage(&agents[1], "Done")["install"]["hostname"], "w1");
    let expected = rack.agent("w2");
    rack.import(&site.muster("host list -o csv").succeed(), "--diff", &["3 unchanged"]);
    site.muster("host label w0 --set rack=5").succeed();
    rack.import(&list, "--diff", &["1 to change"]);
    assert_eq!(rack.agent("w0")["metadata"]["labels"]["rack"], "5");
    site.muster("host label w0 --set rack=4").succeed();
    assert_eq!(expected["spec"], json!({"approved": false, "hostname": "w2", "role": "worker"}));
    assert_eq!(expected["metadata"]["labels"]["rack"], "4");
    let missing =
        ["3 of 4 are here, and this one is missing", "SIM00000003   unknown   It has no BMC"];
    rack.import(&list, "--restart-running", &missing);

    site.patch("bmh/w0", json!({"online": false}));
    site.kubectl("annotate bmh/w3 muster.internal/retired=").succeed();
    let says = ["labels: rack=4 -> hall=b", "3 to change", "Retired", "3 of 3 are here."];
    rack.import(&list.replace("rack=4", "hall=b"), "--yes --restart-running", &says);
    let labels = eventually_says("hall", || rack.agent("w2")["metadata"]["labels"].to_string());
    assert!(!labels.contains("rack"), "{labels}");
    assert_eq!(site.get("bmh/w0")["spec"]["online"], false);
    assert_eq!([rack.iso_boots(0), rack.iso_boots(1)], [1, 1]);
}

#[test]
fn on_a_terminal_the_restart_is_a_question_of_its_own() {
    let rack = Rack::new(&[true]);
    assert!(rack.answer(&rack.list(1), "n\n").unwrap_err().contains("nothing was imported"));
    assert!(rack.answer(&rack.list(1), "y\nn\n").unwrap().contains("They are left running"));
    assert_eq!(rack.bmcs[0].truth().writes, [""; 0]);
    assert!(rack.answer(&rack.list(1), "y\n").unwrap().contains("Restart 1 machine?"));
    eventually_says("1", || rack.iso_boots(0).to_string());
}

#[test]
fn hosts_that_are_held_back_wait_for_an_approval_and_a_withdrawn_one_stays_withdrawn() {
    let rack = Rack::new(&[false, false]);
    let site = &rack.site;
    site.patch("infraenv/lab", json!({"installProfileRef": null}));
    rack.import(&rack.list(1), "--yes --no-approve", &["Not installed until you approve them"]);
    rack.import(&rack.list(2), "--yes", &["1 to add, 0 to change, 1 unchanged"]);
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 2");
    let agents = site.await_agents(2);
    site.await_status(&agents[1], |status| status["wasApproved"] == true);
    site.patch(&agents[1].object(), json!({"approved": false}));
    site.patch("infraenv/lab", json!({"installProfileRef": {"name": "tiny"}}));

    rack.import(&rack.list(2).replace("worker", "master"), "--yes", &["approve them (2 hosts)"]);
    for host in ["w0", "w1"] {
        eventually_says("master", || rack.agent(host)["spec"].to_string());
        assert_eq!(rack.agent(host)["spec"]["approved"], false);
    }
    site.patch(&agents[0].object(), json!({"approved": true}));
    site.await_stage(&agents[0], "Done");
}

#[test]
fn a_wrong_serial_or_password_is_reported_and_put_right_by_importing_again() {
    let rack = Rack::new(&[true, false]);
    let (site, list) = (&rack.site, rack.list(3));
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 1 --first 2");
    let agent = site.await_agent();
    let wrong = list
        .replacen(PASSWORD, "mistyped", 1)
        .replace("SIM00000001", "A")
        .replace("SIM00000002", "B");
    let says = [
        "rejected the user name or password",
        "SIM00000001, and A is expected",
        "SIM00000002, and B is expected",
    ];
    rack.import(&wrong, "--yes --restart-running", &says);
    assert!(!rack.import(&wrong.replace("worker", "master"), "--yes", &says).contains("mistyped"));
    assert_eq!((rack.bmcs[0].truth().failed_logins, rack.bmcs[1].truth().writes.len()), (1, 0));
    assert_eq!(site.get(&agent.object())["spec"].get("hostname"), None);
    rack.import(&list, "--yes", &["password: changed", "These are running", "1 of 3 is here"]);
}

#[test]
fn networks_reach_the_iso_by_import_and_by_kubectl() {
    let rack = Rack::new(&[]);
    let site = &rack.site;
    let carried = || site.config("lab")["static_networks"].to_string();
    let list = rack.list(1).replace("rack=4,", ",198.51.100.7/24");
    rack.import(&list, "--yes", &["Their networks go into the ISO"]);
    let operator = super::operators::Operator::new(site, "bob --role operator");
    assert!(operator.runs(site.muster("host forget w0 --yes")).fail().contains("ask an admin"));
    site.kubectl("get bmh/w0").succeed();
    assert!(carried().contains("198.51.100.7"));
    rack.import(&rack.list(1), "--yes", &["ip: 198.51.100.7/24 -> (none)"]);
    assert!(!carried().contains("198.51.100.7"));

    // The example's BMCs have no route in the lab's network. The added values are those that YAML reads as others.
    let example = std::fs::read_to_string(workspace().join("docs/examples/rack.csv")).unwrap();
    let serials = [
        "no",
        "Y",
        "0x1F",
        "1e3",
        "0123",
        "1_000",
        "2024-01-01",
        "12:30",
        "~",
        "0o7",
        ".inf",
        "a: #b",
    ];
    let rows =
        serials.iter().zip(10..).map(|(serial, n)| format!("{n},52:54:00:00:05:{n},,,,{serial}\n"));
    let list = example.replace("bmc-03.example.com", "192.0.2.3") + &rows.collect::<String>();
    let flags = "--ca-file data/ca.crt";
    let yaml = rack.command(&list, &format!("--dry-run {flags}")).succeed();
    site.kubectl("apply -f -").attempt_with(yaml.as_bytes()).unwrap();
    eventually_says("2001:db8::13", carried);
    assert!(site.condition("infraenv/lab", "ImageCreated").starts_with("True"));
    assert_eq!(site.condition("infraenv/lab", "NetworkSettingsIgnored"), "");
    rack.import(&list, &format!("--diff {flags}"), &["0 to add, 0 to change, 16 unchanged"]);
}

/// Imports `count` expected hosts with static addresses.
fn import_addressed(site: &Site, count: usize) -> Command {
    let row = |number: usize| {
        let [high, low] = u16::try_from(number).unwrap().to_be_bytes();
        // Vendors' addresses do not count up, and so do not compress.
        let [.., a, b, c] = (number * 0x9e_3779).to_be_bytes();
        format!(
            "w{number},52:54:00:{a:02x}:{b:02x}:{c:02x},10.1.{high}.{low}/15,10.0.0.1,10.0.0.2 10.0.0.3,40\n"
        )
    };
    let rows: String = (0..count).map(row).collect();
    std::fs::write(site.path("hall.csv"), format!("hostname,mac,ip,gateway,dns,vlan\n{rows}"))
        .unwrap();
    let mut import = site.muster("import --infraenv lab --yes --wait 0");
    import.arg(site.path("hall.csv"));
    import
}

fn assert_imports_addressed(count: usize) {
    let site = Site::start();
    site.infra_env("lab", json!({}));
    import_addressed(&site, count).succeed();
    assert_eq!(site.kubectl("get baremetalhosts -o name").succeed().lines().count(), count);
    assert_eq!(site.config("lab")["static_networks"].as_array().unwrap().len(), count);
    site.curl(&site.iso_url("lab")).arg("--head").succeed();
}

#[test]
fn more_networks_than_a_secret_holds_as_text_are_imported() {
    assert_imports_addressed(2_500);
}

#[test]
fn an_import_that_would_overfill_the_iso_makes_nothing() {
    let site = Site::start();
    site.infra_env("lab", json!({}));
    let noise = |name: &str, bytes: usize| {
        let note = Command::new("openssl").args(["rand", "-base64", &bytes.to_string()]).succeed();
        let port = json!({"name": "eth0", "macAddress": format!("02:00:00:00:00:{name}")});
        let config = json!({"interfaces": [{"name": "eth0", "type": "ethernet", "ipv4": {"enabled": true, "dhcp": true}}], "note": note.replace('\n', "")});
        let object = json!({
            "apiVersion": "agent-install.openshift.io/v1beta1", "kind": "NMStateConfig",
            "metadata": {"name": name, "labels": {"muster.internal/imported-into": "lab"}},
            "spec": {"interfaces": [port], "config": config},
        });
        site.kubectl("create -f -").attempt_with(object.to_string().as_bytes()).unwrap();
    };
    noise("aa", 980 << 10);
    eventually_says("note", || site.config("lab").to_string());
    let refusal = import_addressed(&site, 5_000).fail();
    assert!(
        refusal.contains("nothing was imported") && refusal.contains("several InfraEnvs"),
        "{refusal}"
    );
    assert_eq!(
        site.kubectl("get nmstateconfigs,baremetalhosts -o name").succeed().lines().count(),
        1
    );

    noise("bb", 100 << 10);
    site.await_condition("infraenv/lab", "ImageCreated", "several InfraEnvs");
}

mod full {
    #[test]
    fn the_longest_list_is_imported_with_static_addresses() {
        super::assert_imports_addressed(10_000);
    }
}
