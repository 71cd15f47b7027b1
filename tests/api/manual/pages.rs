//! The shell blocks of the manual's other pages.

use muster_redfish::mock::{PASSWORD, USERNAME};
use serde_json::json;

use super::{forming_edge, with_kubelets};
use crate::api::{approval, populate};
use crate::lab::{
    Daemon, HOST, Page, RedfishMock, Registry, Run, Site, eventually, eventually_says, workspace,
};

#[test]
fn the_readme_takes_a_host_to_installed() {
    let site = Site::empty(&[]);
    let mut page = Page::open(&site, "README.md");
    // That is what runs these tests.
    page.take("scripts/test");
    let start = page.take("muster serve").replace("scripts/build", "true");
    std::fs::write(site.path("start"), start + "touch started; wait").unwrap();
    // In a namespace of its own, so that the service ends with the shell.
    let mut shell = site.shell("exec unshare --pid --kill-child bash -e start");
    let _service = Daemon::start(&mut shell, &site.path("service.log"));
    eventually(|| site.shell("test -e started").attempt());

    page.let_stand("https://cloud.debian.org/images/cloud/trixie/latest/", &site.url_of(""));
    assert!(
        page.let_stand("-generic-amd64", "").run("profile create").contains("/console/#token=")
    );
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 2");
    let agents = site.await_agents(2);
    let shown = page.let_stand("HOST", "sim-0").answer("host approve", "y\n");
    assert!(shown.contains("worker-0 (serial SIM00000000): Installed"), "{shown}");
    page.let_stand(" ID ", &format!(" {} ", agents[1].id)).run("kubectl patch");
    site.muster("host wait worker-1").succeed();
    site.shell("cmp lab.iso discovery.iso").succeed();
}

#[test]
fn the_pages_on_running_a_site() {
    let mut site = Site::empty(&[]);
    let _registry = Registry::with_htpasswd(&mut site);
    site.start_service();
    site.enter_namespace();
    std::fs::write(site.path("cloud-config.yaml"), "#cloud-config\r\npackages: [vim]\r\n").unwrap();
    let mut page = Page::open(&site, "docs/os-images.md");
    assert!(page.run("profile create").contains("Ready"));
    std::fs::write(site.path("password.txt"), Registry::PASSWORD).unwrap();
    let pull = page.let_stand("registry.example.com", Registry::ADDRESS).take("oras push");
    let shown = site.fill_registry(&format!("cp www/debian-13.qcow2 .\n{pull}"));
    assert!(shown.contains("The image is good"), "{shown}");
    site.muster("profile delete pulled").succeed();
    site.muster("infraenv create lab").succeed();
    let mut service = Page::open(&site, "docs/service.md");
    let simulate =
        service.take("simulate").replace("muster-agent", "exec muster-agent").replace("40", "3");
    let _hosts = Daemon::start(&mut site.shell(&simulate), &site.path("hosts.log"));
    let agents = site.await_agents(3);

    let mut page = Page::open(&site, "docs/security.md");
    assert!(page.run("infraenv token").contains("rack-4 is revoked"));
    page.run("muster token create");
    assert!(
        site.muster("host list --kubeconfig team-a.kubeconfig -n lab")
            .current_dir(site.path(""))
            .fail()
            .contains("team-a")
    );
    page.let_stand("NEW", &agents[0].id).let_stand("OLD", &agents[1].id).run("readopt");
    site.await_condition(&agents[0].object(), "ReadoptionOffered", "ReadoptionRefused");

    site.muster("profile create debian --replace --checksum")
        .arg(site.url_of("SHA256SUMS"))
        .arg("--image")
        .arg(site.url_of("debian-13.qcow2"))
        .succeed();
    let mut page = Page::open(&site, "docs/command-line.md");
    assert_eq!(page.run("host wait").matches("): Installed").count(), 3);
    site.shell(&(page.take("completions") + "complete -p muster")).succeed();

    let mut page = Page::open(&site, "docs/troubleshooting.md");
    page.let_stand("ssh root@HOST", "#").run("doctor");
    assert!(page.let_stand("log HOST", "log sim-0").run("host log").contains("imaginary"));
    Page::open(&site, "docs/backup.md").run("muster restore");

    site.shell("truncate -s 64M disk").succeed();
    let mut page = Page::open(&site, "docs/writer.md");
    page.let_stand("/dev/disk/by-id/nvme-EXAMPLE", "disk").answer("muster-agent write", "yes\n");
    site.shell("sgdisk --print disk | grep EF00").succeed();
}

#[test]
fn the_page_on_installing() {
    let site = Site::start();
    let one = format!("--hosts 1 --disks {}", site.path("disks").display());
    let _host = populate(&site, &one);
    let (agent, mut page) = (site.await_agent(), Page::open(&site, "docs/installing.md"));
    page.let_stand(" ID ", &format!(" {} ", agent.id))
        .let_stand("/ID ", &format!("/{} ", agent.id));
    assert!(page.run("stateInfo").contains("not approved"));
    assert!(page.run("contents.fingerprint").contains("SIMDISK00000000 blank"));
    site.patch(&agent.object(), approval());
    let first = site.await_stage(&agent, "Done")["install"]["id"].take();
    page.run("replaceInstallID");
    let boot = || site.simulate("again", &site.config("lab"), &one);
    let _host = boot();
    site.await_status(&agent, |it| {
        it["install"]["replaces"] == first && it["install"]["stage"] == "Done"
    });
    let _host = boot();
    site.await_status(&agent, |status| {
        status["install"]["returnedToISO"] == true && status["inventoryIsCurrent"] == true
    });
    page.let_stand(r#""S64F","S71A""#, r#""SIMDISK00000000""#).run("DisksErased");
}

#[test]
fn the_pages_on_bmcs() {
    let site = Site::start_with(&["--media-listen", "0.0.0.0:8080"]);
    let bmc = RedfishMock::of_host(0, |_| {});
    std::fs::write(site.path("password.txt"), PASSWORD).unwrap();
    let mut page = Page::open(&site, "docs/bmcs.md");
    page.let_stand("redfish-virtualmedia://bmc.example.com", &bmc.address())
        .let_stand("admin", USERNAME)
        .run("bmc boot");
    assert_eq!((bmc.truth().boots.len(), bmc.truth().mounted), (1, vec![]));

    site.muster("infraenv create lab").succeed();
    std::fs::copy(workspace().join("docs/examples/rack.csv"), site.path("rack.csv")).unwrap();
    std::fs::copy(site.path("data/ca.crt"), site.path("bmc-ca.pem")).unwrap();
    let mut page = Page::open(&site, "docs/importing.md");
    let shown =
        page.let_stand("--no-approve", "--no-approve --wait 1").answer("muster import", "y\n");
    assert!(shown.contains("0 of 4 are here"), "{shown}");
}

#[test]
fn the_hypershift_workflow_ends_with_two_nodes() {
    let site = Site::on_cluster(1);
    site.shell("kubectl config view --raw --flatten >admin.kubeconfig").succeed();
    let mut page = Page::open(&site, "docs/from-hypershift.md");
    page.run("cluster create");
    assert!(page.run("kind: InfraEnv").ends_with("/discovery.iso"));
    // On a cluster, the ISO is not where the API is.
    site.shell("muster infraenv download example").succeed();
    let _hosts = site.simulate("hosts", &site.config("example"), "--hosts 2");
    let agents = site.await_agents(2);
    page.let_stand("FIRST", &agents[0].id).let_stand("SECOND", &agents[1].id).run("oc patch");
    let shown = with_kubelets(&site, site.kubernetes(), || page.run("oc scale"));
    assert!(shown.contains(&format!("agent://{}", agents[1].id)), "{shown}");
    assert_eq!(shown.matches(" Ready ").count(), 2, "{shown}");
}

#[test]
fn the_page_on_pools() {
    let site = Site::start();
    let mut page = Page::open(&site, "docs/pools.md");
    site.profile("k3s", &site.published("tiny.raw"), json!({}));
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 3");
    page.let_stand("api.edge.example.com", HOST)
        .let_stand("--servers 3 --workers 5", "--servers 1 --workers 1");
    let (_cluster, shown) = forming_edge(&site, || page.run("cluster create edge"));
    assert!(shown.contains("edge is ready"), "{shown}");
    page.let_stand("admin.kubeconfig", "edge.kubeconfig").run("pool scale");
    eventually_says("0 of 2", || site.muster("pool describe prod").succeed());
}
