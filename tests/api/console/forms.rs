//! A newcomer's jobs, from an empty service and with no terminal.

use muster_redfish::mock::{Boot, PASSWORD, USERNAME};
use serde_json::{Value, json};

use super::console;
use crate::api::operators::Operator;
use crate::api::populate;
use crate::lab::{Browser, RedfishMock, Run, SERVICE, Site, eventually, release_folder};

fn new_profile(site: &Site, browser: &Browser, name: &str) {
    let image = site.tiny_image(name);
    browser.click("New profile…");
    browser.fill("Name", name);
    browser.fill("Namespace", "lab");
    browser.fill("System", "An image");
    browser.fill("Image URL", &image.url);
    browser.fill("Checksum", &image.checksum);
    browser.click("Give its hosts the resident");
    browser.click("Create");
    browser.await_text("[role=status]", &format!("The profile {name} is made"));
}

fn downloaded(site: &Site, name: &str) -> String {
    eventually(|| {
        std::fs::read_to_string(site.path("downloads").join(name)).map_err(|it| it.to_string())
    })
}

#[test]
fn from_an_empty_service_to_a_rack_that_is_installed_and_retired() {
    let mut site = Site::empty(&["--media-listen", "0.0.0.0:8080"]);
    site.start_service();
    let browser = console(&site);
    new_profile(&site, &browser, "tiny");
    browser.click("New InfraEnv…");
    browser.click("Create");
    browser.await_text("[role=alert]", "“Name” is needed");
    browser.fill("Name", "My Lab");
    browser.click("Create");
    assert!(
        !browser
            .await_text("[role=alert]", "'My Lab' for “Name”: give up to 63")
            .contains("--help")
    );
    browser.fill("Name", "lab");
    browser.fill("SSH public keys", "junk");
    browser.click("Create");
    browser.await_text("[role=alert]", "is not a public key");
    browser.fill("SSH public keys", std::fs::read_to_string(site.path("key.pub")).unwrap().trim());
    browser.fill("Hosts get the image", "From the service");
    browser.click("Create");
    browser.await_text("[role=status]", "The InfraEnv lab is made");
    site.enter_namespace();
    assert_eq!(site.get("infraenv/lab")["spec"]["installProfileRef"]["name"], "tiny");
    assert_eq!(site.get("infraenv/lab")["spec"]["imageSharing"], "Off");

    let bmc = RedfishMock::of_host(0, |options| options.running = true);
    let upload = |mac: &str| {
        let list = format!("\u{feff}hostname;mac;bmc\r\nw0;{mac};{}\r\n", bmc.address());
        std::fs::write(site.path("my rack.csv"), list).unwrap();
        browser.upload("Rack list", &site.path("my rack.csv"));
        browser.await_text("dialog", "my rack.csv");
    };
    browser.click("Import a rack list…");
    upload("02:00:00");
    browser.click("The BMCs share a login");
    browser.fill("BMC user name", USERNAME);
    browser.fill("BMC password", PASSWORD);
    browser.click("Preview");
    assert!(!browser.await_text("[role=alert]", "row 2, column B").contains("/proc/"));
    // A browser knows a file's time to the second.
    std::thread::sleep(std::time::Duration::from_secs(2));
    std::fs::write(site.path("my rack.csv"), "corrected").unwrap();
    browser.click("Preview");
    browser.await_text("[role=alert]", "choose it again");
    upload("02-00-00-00-00-00");
    browser.click("Preview");
    browser.await_text("dialog tbody", "02:00:00:00:00:00");
    assert!(!browser.await_text("dialog", "Not installed until you approve").contains(PASSWORD));
    assert_eq!(site.get("bmh")["items"], json!([]));

    // What is confirmed is what was shown.
    site.patch("infraenv/lab", json!({"agentApproval": {"autoApprove": true}}));
    browser.click("Confirm");
    assert!(
        browser
            .await_text("dialog", "This has changed since")
            .contains("INSTALLED with no further")
    );
    assert_eq!(site.get("bmh")["items"], json!([]));
    site.patch("infraenv/lab", json!({"agentApproval": null}));
    browser.click("Confirm");
    browser.await_text("dialog", "Not installed until you approve");
    let cancel = "const all = () => [...document.querySelectorAll('dialog button')];
        all().at(-1).click();
        return Promise.resolve().then(() => all().find((it) => it.innerText === 'Cancel').click())";
    browser.run(cancel, "");
    browser.await_text("dialog", "Restart 1 machine?");
    assert!(bmc.truth().resets.is_empty());
    browser.click("Restart");
    eventually(|| {
        matches!(bmc.truth().boots.last(), Some(Boot::Iso(_))).then_some(()).ok_or("no boot".into())
    });
    browser.await_text("h1", "Expected hosts");

    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 2 --resident");
    browser.click("Hosts");
    browser.click("w0");
    browser.click("Approve…");
    browser.click("Approve 1 host");
    browser.await_text("[aria-current=step]", "Done");
    browser.click("Health");
    browser.await_text("tbody", "Healthy");
    browser.click("Begin maintenance…");
    browser.fill("Reason", "--DIMM A3");
    browser.click("Begin");
    browser.await_text("tbody", "In maintenance: --DIMM A3");

    browser.click("Hosts");
    browser.click("sim-1");
    browser.click("Retire…");
    browser.click("Erase sda");
    browser.fill("This cannot be undone", "SIM00000001");
    browser.click("Retire 1 host");
    browser.click("Download the receipts");
    let receipts: Value =
        serde_json::from_str(&downloaded(&site, "erasure-SIM00000001.json")).unwrap();
    assert_eq!(receipts["erasure"]["disks"][0]["disk"]["identity"]["serial"], "SIMDISK00000001");

    browser.click("Audit");
    browser.await_text("tbody", "10.0.2.2 · muster-console");
    browser.fill("Search the audit log", "SIMDISK00000001 erased");
    browser.await_text("footer", "1–1 of 1");
    browser.click("Export as JSON");
    let records: Value = serde_json::from_str(&downloaded(&site, "muster-audit.json")).unwrap();
    assert_eq!((records.as_array().unwrap().len(), &records[0]["action"]), (1, &json!("erased")));
    // The form's own requests come from loopback.
    assert!(site.muster("audit InstallProfile create").succeed().contains(" 10.0.2.2 "));
    browser.assert_well_behaved();
}

#[test]
fn from_a_release_to_a_cluster_that_is_scaled_and_rolled_out() {
    let programs = release_folder("1.34");
    let site = Site::start();
    std::os::unix::fs::symlink(programs.trim(), site.path("www/v1")).unwrap();
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 2 --join --resident");
    let _other = site.simulate("other", &site.config("lab"), "--hosts 1 --first 2 --cpus 8");
    let other = site.await_agents(3).remove(2);
    site.muster("host label sim-0 sim-1 --set rack=r4").succeed();
    let browser = console(&site);
    browser.fill("Processors", "8");
    assert!(browser.await_text("main", "1–1 of 1").contains("sim-2"));
    browser.fill("Processors", "Any");
    browser.click("Sort by machine");
    assert!(browser.await_text("main", "1–3 of 3").contains("Machine ↑"));
    assert!(browser.text("tbody").trim().starts_with("sim-2"));

    browser.click("Profiles");
    new_profile(&site, &browser, "first");
    new_profile(&site, &browser, "second");
    browser.click("Clusters");
    browser.click("New release…");
    browser.fill("Name", "v1");
    browser.fill("Or a folder's URL", &site.url_of("v1"));
    browser.click("Create");
    browser.await_text("[aria-label=Releases]", "Ready");
    // A command's remarks are shown, whatever they begin with.
    std::fs::create_dir(site.path("www/k3s")).unwrap();
    let sums = format!("{0}  k3s\n{0}  README\n", "0".repeat(64));
    std::fs::write(site.path("www/k3s/SHA256SUMS"), sums).unwrap();
    browser.click("New release…");
    browser.fill("Name", "v1");
    browser.fill("Or a folder's URL", &site.url_of("k3s"));
    browser.click("Create");
    assert!(browser.await_text("dialog", "v1 exists").contains("no use for them: README."));
    browser.click("Cancel");
    browser.click("New cluster…");
    browser.fill("Name", "prod");
    browser.fill("Workers", "1");
    browser.fill("Only hosts with the labels", "rack=r4");
    browser.click("Create");
    browser.await_text("[aria-label=prod]", "prod: 1 of 1 ready");
    browser.click("Download kubeconfig");
    downloaded(&site, "prod.kubeconfig");
    let mut kubectl = site.kubectl("get nodes");
    assert!(
        kubectl
            .env("KUBECONFIG", site.path("downloads/prod.kubeconfig"))
            .succeed()
            .contains(" Ready ")
    );

    browser.click("Pools");
    let scale = |nodes: &str| {
        browser.click("Scale prod");
        browser.fill("Nodes", nodes);
        browser.click("Scale");
    };
    scale("3");
    let card = browser.await_text("[aria-label=prod]", "2 of 3 nodes ready");
    assert!(card.contains("Takes hosts with\nrack=r4") && !card.contains("status.unfit"), "{card}");
    let link = browser.run("return document.querySelector('details a').outerHTML", "");
    assert!(link.as_str().unwrap().contains(&format!("{}\">sim-2<", other.id)), "{link}");
    scale("2");
    browser.await_text("[aria-label=prod]", "2 of 2 nodes ready");

    browser.click("Roll out prod");
    browser.fill("Profile", "second");
    browser.click("Also the hosts that are up to date");
    browser.click("Preview");
    assert!(
        browser
            .await_text("dialog", "2 hosts to reimage with the profile second")
            .contains("SIMDISK00000001")
    );
    assert!(site.get("nodepool/prod")["spec"]["rollout"].is_null());
    browser.click("Confirm");
    browser.await_text("[aria-label=prod]", "Completed");

    browser.click("Clusters");
    browser.click("Delete…");
    browser.click("Preview");
    browser.await_text("dialog", "None is erased or restarted");
    browser.click("Confirm");
    browser.await_text("main", "No cluster yet");
    browser.assert_well_behaved();
}

fn submit(site: &Site, token: &str, form: &str, filled: &Value) -> Value {
    let mut curl = site.curl(&format!("{SERVICE}/console/api/forms/{form}"));
    serde_json::from_str(
        &curl.args(["--oauth2-bearer", token, "--json", &filled.to_string()]).succeed(),
    )
    .unwrap()
}

#[test]
fn a_form_can_do_only_what_its_token_can() {
    let site = Site::start();
    let filled = json!({"namespace": "lab", "operands": ["mine"]});
    for (arguments, why) in [
        ("a --role viewer", "read-only"),
        ("b --role operator", "ask an admin"),
        ("c -n default", "confined"),
    ] {
        let answer =
            submit(&site, &Operator::new(&site, arguments).token(), "create-infraenv", &filled);
        assert!(answer["error"].as_str().unwrap().contains(why), "{answer}");
    }
    assert_eq!(site.get("infraenvs")["items"], json!([]));
    assert!(submit(&site, &site.admin_token(), "create-infraenv", &filled)["error"].is_null());

    // Nobody else can have an address recorded that is not their own.
    let mut curl =
        site.api("/apis/agent-install.openshift.io/v1beta1/namespaces/lab/infraenvs/mine");
    curl.args(["-X", "DELETE", "-H", "muster-forwarded-for: guess 192.0.2.1"]).succeed();
    assert!(site.muster("audit delete").succeed().contains(" 127.0.0.1 "));
}

#[test]
fn on_a_cluster_a_form_has_the_users_rights_and_a_missing_right_is_no_fact() {
    let site = Site::on_cluster(1);
    let _hosts = populate(&site, "--hosts 1");
    site.muster("import - --infraenv lab --yes")
        .attempt_with(b"hostname,mac\nw9,02:00:00:00:09:00")
        .unwrap();
    for command in [
        "create serviceaccount bob",
        "create role bob --verb get,list,create --resource installprofiles,baremetalhosts",
        "create rolebinding bob --role bob --serviceaccount lab:bob",
    ] {
        site.kubectl(command).succeed();
    }
    let browser = Browser::signed_in(&site, &site.kubectl("create token bob").succeed());
    assert!(
        !browser
            .await_text("main", "No hosts that this token may see")
            .contains("expected hosts are here")
    );
    browser.click("Expected");
    browser.await_text("tbody", "This token may not see its Agent");
    browser.click("Profiles");
    new_profile(&site, &browser, "mine");
    browser.click("Delete…");
    browser.click("Delete");
    browser.await_text(
        "[role=alert]",
        "This token may not delete installprofiles in the namespace \"lab\"; ask an admin",
    );
}
