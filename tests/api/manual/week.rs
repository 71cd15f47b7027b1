//! docs/week.md, with nothing but its own commands.

use std::process::Command;

use muster_redfish::mock::{Boot, Fault, PASSWORD, USERNAME};
use serde_json::Value;

use super::{forming_edge, with_kubelets};
use crate::lab::{
    Daemon, HOST, Page, RedfishMock, Run, Site, code_blocks, eventually, eventually_says,
};

/// Machines 1 to 40 are in the rack, and 41 is the spare. Each is the imaginary host of its number.
struct Rack {
    bmcs: Vec<RedfishMock>,
    site: Site,
}

fn mac(number: usize) -> String {
    format!("02:00:00:00:{number:02x}:00")
}

fn serial(number: usize) -> String {
    format!("SIM{number:08}")
}

impl Rack {
    fn new() -> Self {
        let site = Site::empty(&[]);
        let start = |number: usize| RedfishMock::of_host(number, |it| it.running = number == 5);
        let authority = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=bmcs -keyout /dev/null -out";
        Command::new("openssl").args(authority.split(' ')).arg(site.path("bmc-ca.pem")).succeed();
        Self { bmcs: (0..=41).map(start).collect(), site }
    }

    /// `machine_in` gives the machine of each row.
    fn write_list(&self, machine_in: impl Fn(usize) -> usize) {
        let mut list = code_blocks("docs/week.md", "csv")[0].lines().next().unwrap().to_owned();
        for row in 1..=40 {
            let (machine, purpose) = (machine_in(row), if row > 30 { "edge" } else { "web" });
            let (mac, bmc, serial) = (mac(machine), self.bmcs[machine].address(), serial(machine));
            let rack = ["40a", "40b"][row % 2];
            list += &format!(
                "\nr40-{row:02},{mac},{bmc},{USERNAME},{PASSWORD},{serial},198.51.100.{row}/24,198.51.100.254,{rack},{purpose}"
            );
        }
        std::fs::write(self.site.path("rack40.csv"), list).unwrap();
    }

    /// Waits until their BMCs have booted the ISO for the `nth` time, and does what that ISO would.
    fn boot(&self, first: usize, count: usize, nth: usize, flags: &str) -> Daemon {
        for bmc in &self.bmcs[first..first + count] {
            eventually(|| {
                let isos =
                    bmc.truth().boots.iter().filter(|boot| matches!(boot, Boot::Iso(_))).count();
                (isos == nth).then_some(()).ok_or(format!("{:?}", bmc.truth()))
            });
        }
        let config = serde_json::from_str(&self.muster("infraenv config rack40")).unwrap();
        let arguments = format!(
            "--first {first} --hosts {count} --disks {} {flags}",
            self.site.path("disks").display()
        );
        self.site.simulate(&format!("hosts-{first}"), &config, arguments.trim())
    }

    #[track_caller]
    fn muster(&self, arguments: &str) -> String {
        self.site.shell(&format!("muster {arguments}")).succeed()
    }

    fn hosts(&self, selection: &str) -> Vec<Value> {
        serde_json::from_str(&self.muster(&format!("host list {selection} -o json"))).unwrap()
    }

    #[track_caller]
    fn await_count(&self, selection: &str, count: usize) {
        eventually(|| {
            (self.hosts(selection).len() == count)
                .then_some(())
                .ok_or_else(|| self.muster("host list"))
        });
    }
}

#[test]
fn the_week_needs_no_step_that_the_page_lacks() {
    let rack = &Rack::new();
    let (site, mut page) = (&rack.site, Page::open(&rack.site, "docs/week.md"));

    // Monday
    let service = page.start("muster serve", "service.log");
    eventually_says("ready", || service.log());
    assert!(page.run("infraenv create").contains("/discovery.iso"));
    rack.write_list(|row| row);
    rack.bmcs[40].set_faults(&[Fault::Silent]);
    let imported =
        page.let_stand("--no-approve", "--no-approve --wait 10").answer("muster import", "y\ny\n");
    assert!(imported.contains("0 of 40 are here"), "{imported}");
    let _hosts = [rack.boot(1, 29, 1, ""), rack.boot(31, 8, 1, "")];
    rack.await_count("-l use", 37);
    eventually_says("37 of 40", || site.shell("muster host missing").fail());
    let call = page.run("host missing");
    let missing: Vec<_> =
        call.lines().filter(|line| line.starts_with("r40-")).map(|line| &line[..6]).collect();
    assert!(call.contains("37 of 40 are here, and these are missing"), "{call}");
    assert_eq!(missing, ["r40-40", "r40-30", "r40-39"]);
    assert_eq!(&std::fs::read(site.path("rack40.iso")).unwrap()[32769..32774], b"CD001");

    // Tuesday
    let seen = page.run("host describe");
    assert!(seen.contains("SIM00000038") && seen.contains("serial SIMDISK00000001"), "{seen}");
    assert_eq!(rack.hosts("-l cabled=checked").len(), 2);
    let approved = page.answer("--dry-run", "y\n");
    assert_eq!(approved.matches("8 hosts: 8 disks to erase, all blank").count(), 2, "{approved}");
    assert_eq!(rack.hosts("--state waiting").len(), 8);

    // Wednesday, with a latecomer whose install is stopped half way.
    page.answer("profile create debian", "y\n");
    assert_eq!(rack.hosts("--state installed").len(), 29);
    let _late = rack.boot(30, 1, 1, "--write-seconds 6");
    rack.await_count("-l use=web --state unapproved", 1);
    rack.muster("host approve r40-30 --profile debian --yes");
    eventually_says("Writing", || rack.hosts("r40-30")[0]["waits"].to_string());
    rack.muster("host withdraw r40-30");
    eventually(|| site.shell("muster host log r40-30").attempt());
    let retried = page.answer("host retry", "y\n");
    assert!(
        retried.contains("the approval was withdrawn") && retried.contains("Installed"),
        "{retried}"
    );
    let reinstalled = std::thread::scope(|scope| {
        let _host = scope.spawn(|| rack.boot(2, 1, 2, ""));
        let shown = page.answer("host reinstall", "y\n");
        drop(_host.join());
        shown
    });
    assert!(
        reinstalled.contains("the Muster install") && reinstalled.contains("RESTARTS"),
        "{reinstalled}"
    );
    assert_eq!(rack.hosts("--state installed").len(), 30);

    // Thursday
    let local = site.path(".local/share/muster");
    std::os::unix::fs::symlink(local, site.path("data")).unwrap();
    page.let_stand("api.edge.example.com", HOST);
    let (cluster, _) = forming_edge(site, || page.run("cluster create"));
    let nodes = || site.shell("kubectl --kubeconfig edge.kubeconfig get nodes -o name").succeed();
    assert_eq!(nodes().lines().count(), 5);
    let workers: Vec<_> =
        rack.hosts("-l use=edge").into_iter().filter(|it| it["pool"] == "edge").collect();
    assert_ne!(workers[0]["labels"]["rack"], workers[1]["labels"]["rack"]);

    // Friday. With no other host approved, the pool waits for the spare.
    rack.muster("host withdraw --state waiting");
    let name = workers[0]["hostname"].as_str().unwrap();
    let dead: usize = name[4..].parse().unwrap();
    page.let_stand("r40-35", name).let_stand("7XK2M41", &serial(41));
    page.answer("host replace", "y\ny\ny\n");
    assert!(!rack.bmcs[dead].truth().running);
    rack.write_list(|row| if row == dead { 41 } else { row });
    page.answer("muster import", "y\n");
    let _spare = rack.boot(41, 1, 1, "");
    rack.await_count(&format!("-l agent-install.openshift.io/bmh={name} --state unapproved"), 1);
    with_kubelets(site, &cluster, || page.answer("pool wait", "y\n"));
    let spare = rack.hosts(name).remove(0);
    assert_eq!(spare["serial"], serial(41));
    let owner =
        cluster.kubectl(&format!("get node {name} -o jsonpath={{.spec.providerID}}")).succeed();
    assert_eq!(owner, format!("agent://{}", spare["id"].as_str().unwrap()));
    assert!(!rack.bmcs[dead].truth().running);

    let retired = std::thread::scope(|scope| {
        let _host = scope.spawn(|| rack.boot(3, 1, 2, ""));
        let shown = page.answer("host retire", &format!("y\n{}\n", serial(3)));
        drop(_host.join());
        shown
    });
    assert!(retired.contains("SIMDISK00000003") && retired.contains("960 GB erased"), "{retired}");
    assert!(!rack.bmcs[3].truth().running);
    page.answer("host forget", "y\n");
    assert!(std::fs::read_to_string(site.path("r40-03.json")).unwrap().contains("erasedBytes"));
    let left = site.shell("kubectl get agents,bmh,nmstateconfigs,secrets -o yaml").succeed();
    assert!(!left.contains("r40-03") && left.contains("r40-04-bmc"));
    assert_eq!(rack.bmcs[7].truth().boots.len(), 1, "a host that nobody asked for was restarted");
}
