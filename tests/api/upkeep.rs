//! Imaginary hosts after their install: health, rollouts, maintenance, and reinstalls by their residents.

use muster_redfish::mock::Fault;
use serde_json::{Value, json};

use super::bare_metal::Rack;
use crate::lab::{
    Browser, Daemon, Page, Run, Site, eventually, eventually_says, program, release_folder,
    workspace,
};

fn add_profile(site: &Site, name: &str, spec: Value) {
    site.tiny_image(name);
    let file =
        std::fs::File::options().write(true).open(site.path(&format!("www/{name}"))).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, name.as_bytes(), 4 << 20).unwrap();
    site.profile(name, &site.published(name), spec);
    site.await_condition(&format!("installprofile/{name}"), "Ready", "True");
}

fn metrics(site: &Site) -> String {
    site.api("/metrics").succeed()
}

fn installs(site: &Site) -> Vec<String> {
    let all = site.kubectl("get agents -o jsonpath={.items[*].status.install.id}").succeed();
    all.split(' ').map(str::to_owned).collect()
}

fn standalone(site: &Site, arguments: &str) -> Daemon {
    add_profile(site, "old", json!({"resident": true}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "old"}}));
    site.simulate("hosts", &site.config("lab"), &format!("{arguments} --resident"))
}

#[test]
fn the_manuals_steps_patch_a_rack_across_a_restart_of_the_service() {
    let programs = release_folder("1.34");
    let mut site = Site::start();
    site.release("v1", &programs);
    ["debian", "next"].into_iter().for_each(|name| add_profile(&site, name, json!({})));
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 3 --join --resident");
    site.muster("cluster create prod --hosted --release v1 --profile debian --workers 3 --skip-add-on coredns").succeed();
    site.muster("pool wait prod").succeed();
    eventually_says("source=\"Resident\",health=\"Healthy\"} 3", || metrics(&site));
    let (first, machines) = (installs(&site), site.kubectl("get machines -o name").succeed());

    site.muster("pool set prod --profile next").succeed();
    eventually_says("3 of 3   0 of 3", || site.muster("pool list").succeed());
    eventually_says("debian (outdated)", || site.muster("host list").succeed());
    assert!(site.muster("pool rollout prod").fail().contains("give --yes"));
    assert_eq!(installs(&site), first);

    let mut page = Page::open(&site, "docs/patching.md");
    page.let_stand("debian-next", "next")
        .let_stand("worker-3", "sim-2")
        .let_stand("unavailable 3", "unavailable 2");
    page.take("profile create");
    let preview = page.run("--dry-run");
    assert!(preview.contains("3 hosts to reimage with the profile next"), "{preview}");
    let image = format!("Image: {}", site.published("next").checksum);
    assert!(preview.contains(&image) && preview.contains("Kubernetes: 1.34."), "{preview}");
    page.run("maintenance begin");
    assert_eq!(
        site.inside("prod", "get node sim-2 -o jsonpath={.spec.unschedulable}").succeed(),
        "true"
    );
    let shown = page.answer("--max-unavailable", "y\n");
    assert!(shown.contains("but for those in maintenance: sim-2"), "{shown}");
    page.run("maintenance end");
    drop(page);

    site.muster("pool rollout prod --undo --yes --no-wait").succeed();
    eventually_says("RollingOut", || site.events());
    site.kill_service();
    site.start_service();
    site.muster("pool rollout prod --follow").succeed();
    assert!(site.muster("pool list").succeed().contains("3 of 3   3 of 3"));
    assert_eq!(installs(&site).iter().filter(|id| first.contains(id)).count(), 1);
    assert_eq!(site.kubectl("get machines -o name").succeed(), machines);
    let nodes = site.inside("prod", "get nodes --no-headers").succeed();
    assert_eq!(nodes.matches(" Ready ").count(), 3, "{nodes}");

    site.patch("nodepool/prod", json!({"management": {"upgradeType": "InPlace"}}));
    for change in ["pool set prod --profile next", "cluster upgrade prod --release v1"] {
        assert!(site.muster(change).fail().contains("REIMAGES their hosts: prod"));
    }
    let replace = format!("release create v1 --from {} --replace -n default", site.url_of("v1"));
    assert!(site.muster(&replace).fail().contains("REIMAGES their hosts: lab/prod."));
    site.muster(&format!("{replace} --yes --no-wait")).succeed();

    // What the package's rules and dashboard ask for is there.
    let (metrics, folder) = (metrics(&site), workspace().join("scripts/package.d/monitoring"));
    let text = ["alerts.yaml", "dashboard.json"]
        .map(|name| std::fs::read_to_string(folder.join(name)).unwrap())
        .concat();
    for name in text
        .split(|it: char| !it.is_ascii_lowercase() && it != '_')
        .filter(|it| it.starts_with("muster_"))
    {
        assert!(
            metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
            "{name} is not in\n{metrics}"
        );
    }
    std::process::Command::new("promtool")
        .args(["test", "rules", "alerts.test.yaml"])
        .current_dir(folder)
        .succeed();
}

#[test]
fn residents_reinstall_in_batches_retire_and_are_missed_when_they_fall_silent() {
    let site = Site::start();
    let hosts = standalone(&site, "--hosts 3");
    let agents = site.await_agents(3);
    site.muster("host approve --all --disk /dev/sda --yes --wait").succeed();
    agents.iter().for_each(|agent| drop(site.await_condition(&agent.object(), "Healthy", "True")));
    add_profile(&site, "new", json!({"resident": true}));
    let first = installs(&site);

    let shown = site
        .shell("muster host reinstall sim-0 sim-1 --profile new --max-unavailable 1 --yes 2>&1")
        .succeed();
    assert!(
        shown.find("sim-0 (serial").is_some() && shown.matches("Approved 1 host").count() == 2,
        "{shown}"
    );
    assert_eq!(installs(&site).iter().filter(|id| first.contains(id)).count(), 1);
    assert!(site.muster("host retire sim-2 --all-disks --yes --wait").succeed().contains("erased"));

    // A report that is no news costs no write.
    let versions =
        || site.kubectl("get agents -o jsonpath={.items[*].metadata.resourceVersion}").succeed();
    eventually_says("health=\"Healthy\"} 2", || metrics(&site));
    let before = versions();
    std::thread::sleep(std::time::Duration::from_secs(35));
    assert_eq!(versions(), before);

    drop(hosts);
    eventually_says("Unhealthy   its resident is silent since", || {
        site.muster("host list").succeed()
    });
    assert!(site.events().contains("The host is unhealthy: its resident is silent"));
    let shown = site.muster("host describe sim-0").succeed();
    assert!(shown.contains("imaginary") && shown.contains("new, sha256:"), "{shown}");
    let token = site.admin_token();
    let (browser, id) =
        (Browser::signed_in(&site, &token), site.muster("host list sim-0 -o json").succeed());
    let id = serde_json::from_str::<Value>(&id).unwrap()[0]["id"].take();
    browser.go(&format!("/console/#/hosts/lab/{}", id.as_str().unwrap()));
    browser.await_text("[aria-label=Health]", "Its resident is silent");
    browser.assert_well_behaved();
}

#[test]
fn the_resident_takes_no_option_for_a_folder() {
    let run = |option: &str| program("muster-resident").arg(option).attempt();
    assert!(run("--help").unwrap().starts_with("Usage: muster-resident"));
    assert_eq!(run("--version").unwrap(), concat!("muster-resident ", env!("CARGO_PKG_VERSION")));
    assert!(run("--verbose").unwrap_err().contains("there is no option --verbose"));
}

#[test]
fn a_host_that_differs_from_its_class_is_not_installed() {
    let site = Site::start();
    let _hosts = standalone(&site, "--hosts 1");
    let agent = site.await_agent();
    eventually(|| site.muster("host expect sim-0 --class rack").attempt());
    eventually_says("the hardware that its class expects", || {
        site.muster("host describe sim-0").succeed()
    });
    let mut memory =
        site.get("agentclassification/rack")["spec"]["expectedHardware"]["memory"].take();
    memory.as_array_mut().unwrap().push("32 GiB in B2".into());
    site.patch("agentclassification/rack", json!({"expectedHardware": {"memory": memory}}));
    site.await_waiting(&agent, "differs from its class rack, with missing memory: 32 GiB in B2;");
    assert!(
        site.muster("host approve sim-0 --disk /dev/sda --yes").succeed().contains("32 GiB in B2")
    );
    assert_eq!(site.status(&agent)["phase"], "Available");
    site.kubectl("delete agentclassification rack").succeed();
    site.await_stage(&agent, "Done");
}

#[test]
fn a_bmc_tells_of_a_failing_drive_and_a_reinstall_shuts_the_system_down_first() {
    let rack = Rack::new(|_| {});
    let (agent, site) = (rack.install(), &rack.site);
    // An edit has the BMC asked at once.
    rack.annotate("look=1");
    eventually_says("2025-12-31T23", || site.get("bmh/w0")["status"]["health"].to_string());
    site.await_condition(&agent.object(), "Healthy", "its BMC reports no fault");
    rack.bmc.set_faults(&[Fault::FailingDrive]);
    rack.annotate("again=1");
    site.await_condition(&agent.object(), "Healthy", "its BMC reports a failing drive: Disk 0 D0");
    let events = eventually_says("2026-01-02T03:00:00Z: A predictive failure", || site.events());
    assert!(!events.contains("chassis"), "{events}");

    site.muster("host reinstall --all --yes").succeed();
    let truth = rack.await_truth(|truth| truth.boots.len() == 2);
    assert_eq!(truth.resets[1..], ["GracefulShutdown", "On"]);
}
