use std::process::Command;

use serde_json::json;

use super::{add_secret, await_secret, folder_of, hosting, kill, processes};
use crate::lab::{Run, Site, eventually, eventually_says, program};

#[test]
fn a_control_plane_keeps_its_data_through_kills_and_a_restore_and_goes_when_deleted() {
    let mut site = hosting("1.34", "");
    let folder = folder_of(&site, "prod");
    add_secret(&site);
    let add_ons =
        site.inside("prod", "get daemonsets,deployments -n kube-system -o name").succeed();
    assert_eq!(add_ons, "daemonset.apps/kube-proxy\ndeployment.apps/coredns");
    // The controller manager has made the pod, and the scheduler has judged it.
    eventually_says("Unschedulable", || {
        site.inside("prod", "get pods -n kube-system -o yaml").succeed()
    });
    let holds = |text: &str| {
        Command::new("grep").args(["-rqa", text]).arg(folder.join("etcd")).attempt().is_ok()
    };
    assert!(holds("/registry/secrets/default/mine") && !holds("unguessable"));
    let ask_etcd = |certificate: &str| {
        let login = format!("--cert {certificate}.crt --key {certificate}.key");
        let script = format!(
            "curl -sS --noproxy '*' --cacert etcd-ca.crt {login} https://127.77.25.43:23790/version"
        );
        Command::new("sh").args(["-c", &script]).current_dir(folder.join("config")).attempt()
    };
    assert!(ask_etcd("etcd-client").unwrap().contains("etcdserver") && ask_etcd("admin").is_err());
    assert!(site.muster("cluster logs prod").succeed().contains("Serving securely"));

    let running = processes(&folder);
    let names = Vec::from_iter(running.iter().map(|(name, _)| name));
    assert_eq!(names, ["etcd", "kube-apiserver", "kube-controller", "kube-scheduler"]);
    for (name, id) in &running {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        assert!(
            status.contains("CapEff:\t0000000000000000") && status.contains("NoNewPrivs:\t1"),
            "{name}"
        );
    }
    kill(&running[0].1);
    eventually(|| {
        processes(&folder)
            .iter()
            .find(|it| it.0 == "etcd" && it.1 != running[0].1)
            .map(drop)
            .ok_or("no etcd".into())
    });
    await_secret(&site);
    let published =
        site.inside("prod", "get configmap cluster-info -n kube-public -o yaml").succeed();
    assert!(published.contains("server: https://10.0.2.2:6443"), "{published}");

    let keys = || site.kubectl("get secret prod-control-plane -o jsonpath={.data}").attempt();
    let before = keys().unwrap();
    site.kubectl("delete secret prod-control-plane").succeed();
    assert_eq!(eventually(keys), before);
    site.patch("hostedcluster/prod", json!({"hosted": null}));
    eventually_says("but its control plane holds data", || site.muster("cluster list").succeed());
    site.muster("backup").arg(site.path("backup")).succeed();
    assert!(
        site.muster("restore").arg(site.path("backup")).succeed().contains("lab/prod was not used")
    );
    site.patch("hostedcluster/prod", json!({"hosted": {}}));
    std::fs::remove_file(site.path("backup")).unwrap();
    site.muster("backup").arg(site.path("backup")).succeed();

    // Its release is not needed to start it again.
    assert!(site.muster("release delete v1").fail().contains("These clusters use it: lab/prod."));
    site.muster("release delete v1 --yes").succeed();
    site.kill_service();
    eventually(|| {
        Some(processes(&folder))
            .filter(|left| !left.is_empty())
            .map_or(Ok(()), |left| Err(format!("{left:?}")))
    });
    site.start_service();
    await_secret(&site);

    site.kill_service();
    eventually(|| std::fs::remove_dir_all(folder.join("etcd")).map_err(|error| error.to_string()));
    site.start_service();
    site.await_condition(
        "hostedcluster/prod",
        "Available",
        "its data is missing from the service's folder",
    );
    let partial = site.muster("backup").arg(site.path("partial")).fail();
    assert!(partial.contains("lacks the data of these control planes: prod"), "{partial}");
    site.kubectl("delete secret prod-control-plane").succeed();
    site.await_condition("hostedcluster/prod", "Available", "with its keys was deleted");
    let restored = site.muster("restore").arg(site.path("backup")).succeed();
    assert!(restored.contains("lab/prod starts from its snapshot"), "{restored}");
    await_secret(&site);

    site.kill_service();
    std::fs::remove_dir_all(site.path("data")).unwrap();
    site.start_service();
    site.muster("restore").arg(site.path("backup")).succeed();
    await_secret(&site);

    site.kubectl("config set-context --current --namespace=lab").succeed();
    let asked = site.muster("cluster delete prod").fail();
    assert!(asked.contains("lost for good") && asked.contains("give --yes"), "{asked}");
    site.muster("cluster delete prod --yes").succeed();
    eventually(|| if folder.exists() { Err("its folder is left".into()) } else { Ok(()) });
    assert_eq!(processes(&folder), []);
    assert_eq!(site.kubectl("get nodepools -o name").succeed(), "");
}

/// With the service's own user, as under the package's unit.
#[test]
fn a_confined_program_reaches_only_its_own_files() {
    let site = Site::start();
    let own = site.path("data/control-planes/own");
    for folder in ["own/bin", "own/etcd", "other"] {
        std::fs::create_dir_all(own.with_file_name(folder)).unwrap();
    }
    std::fs::write(own.with_file_name("other/key"), "theirs").unwrap();
    std::fs::copy("/bin/sh", own.join("bin/sh")).unwrap();
    let settings = json!([{"folder": own, "user": null, "readable": ["bin"], "writable": ["etcd"]}, std::process::id()]);
    let run = |script: &str| {
        let arguments = ["run-confined", &settings.to_string(), "bin/sh", "-c", script];
        program("muster").args(arguments).current_dir(&own).attempt()
    };
    assert_eq!(run("echo mine >etcd/file; read -r word <etcd/file; echo $word").unwrap(), "mine");
    let through_proc = format!("</proc/{}/environ", std::process::id());
    for forbidden in [
        "<../../store.db",
        "<../../kubeconfig",
        "<../other/key",
        ">bin/new",
        ">/tmp/new",
        &through_proc,
    ] {
        let refusal = run(&format!(": {forbidden}")).unwrap_err();
        assert!(refusal.contains("Permission denied"), "{refusal}");
    }
}

mod full {
    use super::*;
    use crate::lab::release_folder;

    #[test]
    fn a_control_plane_goes_up_one_minor_version_with_its_data_and_never_down() {
        let newer = release_folder("1.34");
        let site = hosting("1.33", "");
        add_secret(&site);
        site.release("v2", &newer);
        let mislabelled =
            format!("release create v3 --from {} --version 1.35.0", site.url_of("v2"));
        assert!(site.muster(&mislabelled).fail().contains("its kube-apiserver is 1.34."));
        assert!(
            site.muster("cluster upgrade prod --release v2").succeed().contains("Kubernetes 1.34.")
        );
        await_secret(&site);
        let proxy = || {
            site.inside("prod", "get daemonset kube-proxy -n kube-system -o jsonpath={..image}")
                .succeed()
        };
        eventually_says(":v1.34.", proxy);
        let folder = folder_of(&site, "prod");
        let checked = Command::new("sh")
            .args(["-c", "bin/etcdctl snapshot status before-1.34.*.db"])
            .current_dir(&folder)
            .succeed();
        assert!(checked.contains("kB") || checked.contains("MB"), "{checked}");

        assert!(
            site.muster("cluster upgrade prod --release v1")
                .fail()
                .contains("cannot be downgraded")
        );
        let before = processes(&folder);
        site.patch("hostedcluster/prod", json!({"releaseRef": {"name": "v1"}}));
        eventually_says("Available, but it has run 1.34.", || {
            site.muster("cluster list").succeed()
        });
        assert_eq!(processes(&folder), before);

        let manifest =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}});
        let source = site.path("www/extra.yaml");
        std::fs::write(&source, manifest.to_string()).unwrap();
        let sum = Command::new("sha256sum").arg(&source).succeed()[..64].to_owned();
        let list_manifest_for = |architecture: &str| {
            let mut programs = site.get("kubernetesrelease/v2")["spec"]["programs"].take();
            let (url, checksum) = (site.url_of("extra.yaml"), format!("sha256:{sum}"));
            let download = json!({"name": "extra.yaml", "architecture": architecture, "url": url, "checksum": checksum});
            programs.as_array_mut().unwrap().push(download);
            site.patch("kubernetesrelease/v2", json!({"programs": programs}));
            site.await_condition("kubernetesrelease/v2", "Ready", "True");
        };
        list_manifest_for("x86_64");
        // It runs on while the cache lacks a file of the release that it is to go to.
        std::fs::remove_file(&source).unwrap();
        std::fs::remove_file(site.path("data/programs").join(&sum)).unwrap();
        site.patch("hostedcluster/prod", json!({"releaseRef": {"name": "v2"}}));
        eventually_says("fetch", || {
            site.get("hostedcluster/prod")["status"]["controlPlane"]["message"].to_string()
        });
        assert_eq!(processes(&folder), before);

        std::fs::write(&source, manifest.to_string()).unwrap();
        list_manifest_for("aarch64");
        eventually(|| site.inside("prod", "get configmap extra -n default").attempt());
    }
}
