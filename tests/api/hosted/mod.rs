//! Releases, and the control planes that the service runs from them: the real etcd and Kubernetes.

mod commands;
mod life;
mod nodes;
mod pods;

use std::path::PathBuf;
use std::process::Command;

pub use nodes::{link_resident, through_api};

use crate::lab::{Run, Site, eventually, release_folder};

/// A site with the release `v1`, and the hosted cluster `prod`.
fn hosting(version: &str, flags: &str) -> Site {
    let folder = release_folder(version);
    let site = Site::start();
    assert!(site.release("v1", &folder).contains(&format!("good for Kubernetes {version}.")));
    let made = site
        .muster(format!("cluster create prod --hosted --release v1 --profile tiny {flags}").trim())
        .succeed();
    assert!(made.contains("answers at https://10.0.2.2:6443."), "{made}");
    site
}

pub fn add_secret(site: &Site) {
    site.inside("prod", "create secret generic mine --from-literal=word=unguessable").succeed();
}

pub fn await_secret(site: &Site) {
    let read = || {
        site.inside("prod", "get secret mine -o jsonpath={.data.word} --request-timeout=10s")
            .attempt()
    };
    assert_eq!(eventually(read), "dW5ndWVzc2FibGU=");
}

fn folder_of(site: &Site, cluster: &str) -> PathBuf {
    let id = site.get(&format!("hostedcluster/{cluster}"))["status"]["id"].take();
    site.path("data/control-planes").join(id.as_str().unwrap())
}

/// The processes that run in `folder`, as their names and ids.
fn processes(folder: &std::path::Path) -> Vec<(String, String)> {
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let own = all.filter(|entry| {
        std::fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(folder))
    });
    let named = own.filter_map(|entry| {
        let name = std::fs::read_to_string(entry.path().join("comm")).ok()?;
        Some((name.trim().to_owned(), entry.file_name().into_string().ok()?))
    });
    let mut found = Vec::from_iter(named.filter(|(_, id)| id.parse::<u32>().is_ok()));
    found.sort();
    found
}

fn kill(id: &str) {
    Command::new("kill").args(["-9", id]).succeed();
}
