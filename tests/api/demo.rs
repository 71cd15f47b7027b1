//! `muster demo`.

use std::process::Command;

use crate::lab::{Daemon, Folder, Run, eventually, eventually_says, isolate_network, program};

fn start() -> (Folder, Daemon) {
    isolate_network();
    let folder = Folder::new();
    std::fs::create_dir(folder.path("tmp")).unwrap();
    let mut demo = program("muster");
    let demo =
        Daemon::start(demo.arg("demo").env("TMPDIR", folder.path("tmp")), &folder.path("demo.log"));
    (folder, demo)
}

fn runs(id: &&str) -> bool {
    std::fs::read_link(format!("/proc/{id}/exe")).is_ok()
}

#[test]
fn a_demo_whose_terminal_closes_takes_its_hosts_along() {
    let (_folder, demo) = start();
    let parent = demo.id().to_string();
    let hosts =
        eventually(|| Command::new("pgrep").args(["--parent", &parent, "muster-agent"]).attempt());
    demo.signal("HUP");
    eventually(|| hosts.lines().find(runs).map_or(Ok(()), |id| Err(format!("{id} still runs"))));
}

#[test]
fn the_demo_fills_with_hosts_obeys_its_bmcs_and_leaves_nothing() {
    let (folder, demo) = start();
    let said = eventually_says("Ctrl-C", || demo.log());
    assert!(said.contains("/console/#token=admin."), "{said}");
    let kubeconfig = said.split_once("KUBECONFIG=").unwrap().1.lines().next().unwrap();
    let muster = |arguments: &str| {
        let mut muster = program("muster");
        muster.env("KUBECONFIG", kubeconfig).args(arguments.split(' '));
        muster
    };
    let await_count = |word: &str, count: usize| {
        eventually(|| {
            let hosts = muster("host list").attempt()?;
            (hosts.matches(word).count() == count).then_some(()).ok_or(hosts)
        });
    };
    await_count(" Installed", 6);
    await_count(" Unapproved ", 8);
    assert!(muster("host missing").fail().contains("rack4-12"));
    muster("host approve rack4-07 --yes --wait").succeed();
    muster("host reinstall rack4-01 --profile ubuntu --yes --wait").succeed();

    let children = Command::new("pgrep").args(["--parent", &demo.id().to_string()]).succeed();
    demo.signal("INT");
    eventually(|| {
        let left = (
            std::fs::read_dir(folder.path("tmp")).unwrap().count(),
            children.lines().filter(runs).count(),
        );
        (left == (0, 0)).then_some(()).ok_or(format!("files and processes: {left:?}"))
    });
}
