//! Where things are when no flag says.

use std::env;
use std::path::PathBuf;

use anyhow::Context;

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn user_folder(xdg_variable: &str, below_home: &str) -> Option<PathBuf> {
    Some(
        variable(xdg_variable).or_else(|| Some(variable("HOME")?.join(below_home)))?.join("muster"),
    )
}

pub(crate) fn data() -> anyhow::Result<PathBuf> {
    user_folder("XDG_DATA_HOME", ".local/share")
        .context("HOME is not set; name a folder with --data-dir")
}

/// Where `muster login` keeps its kubeconfig.
pub(crate) fn login() -> Option<PathBuf> {
    Some(user_folder("XDG_CONFIG_HOME", ".config")?.join("kubeconfig"))
}

/// That kubeconfig, or else that of a service that runs here with the default data folder, or as the package's unit.
pub(crate) fn local_kubeconfig() -> Option<PathBuf> {
    let folders = data().into_iter().chain(["/var/lib/muster".into()]);
    login()
        .into_iter()
        .chain(folders.map(|folder| folder.join("kubeconfig")))
        .find(|file| file.exists())
}

pub(crate) fn cache() -> anyhow::Result<PathBuf> {
    let folder = variable("MUSTER_CACHE").or_else(|| user_folder("XDG_CACHE_HOME", ".cache"));
    folder.context("HOME is not set; name a folder in MUSTER_CACHE")
}

pub(crate) fn beside_program(name: &str) -> anyhow::Result<PathBuf> {
    Ok(env::current_exe().context("cannot find this program's own path")?.with_file_name(name))
}

/// Where `muster image build` leaves the base image.
pub(crate) fn built_base_image() -> anyhow::Result<PathBuf> {
    Ok(cache()?.join("base-image"))
}
