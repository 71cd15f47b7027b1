//! Whether cloud-init or Ignition would read what Muster leaves for it.

use anyhow::{Context, Result};
use muster_assisted_api::record::FirstBootTool;
use muster_lifecycle::kernel_arguments::BootFile;
use muster_writer::contents::Contents;
use muster_writer::first_boot::has_ignition_filesystem;
use serde::Deserialize;

use crate::root::has_program;
use crate::tree::Tree;

#[derive(Deserialize)]
struct Settings {
    datasource_list: Option<Vec<Option<String>>>,
}

pub(crate) fn cloud_init(root: &Tree, boot_files: &[BootFile]) -> Result<FirstBootTool> {
    // Alpine's tiny-cloud reads the same seed.
    let is_installed = has_program(root, "cloud-init")? || has_program(root, "tiny-cloud")?;
    // The kernel's command line overrules the files.
    let is_told = |argument| boot_files.iter().any(|boot| boot.file.contents.contains(argument));
    Ok(if !is_installed {
        FirstBootTool::Absent
    } else if root.has("etc/cloud/cloud-init.disabled")? && !is_told("cloud-init=enabled") {
        FirstBootTool::Disabled
    } else if is_told("ds=nocloud") || tries_nocloud(root)? {
        FirstBootTool::Present
    } else {
        FirstBootTool::LooksElsewhere
    })
}

/// The last file that has a list decides, and without any, cloud-init tries every source.
fn tries_nocloud(root: &Tree) -> Result<bool> {
    let added =
        root.list("etc/cloud/cloud.cfg.d")?.into_iter().filter(|name| name.ends_with(".cfg"));
    let paths = added.rev().map(|name| format!("etc/cloud/cloud.cfg.d/{name}"));
    for path in paths.chain(["etc/cloud/cloud.cfg".into()]) {
        let text = root.text(&path)?.unwrap_or_default();
        if text.lines().any(|line| line.starts_with("datasource_list")) {
            // The parser's own message could quote a password from the file.
            let settings = serde_saphyr::from_str::<Settings>(&text).ok();
            if let Some(list) =
                settings.with_context(|| format!("/{path} is not plain YAML"))?.datasource_list
            {
                return Ok(list.iter().flatten().any(|name| name.eq_ignore_ascii_case("NoCloud")));
            }
        }
    }
    Ok(true)
}

/// `is_in_initramfs` is unknown for Flatcar, whose initramfs is part of its kernel.
pub(crate) fn ignition(
    contents: &Contents,
    is_in_initramfs: Option<bool>,
) -> Option<FirstBootTool> {
    let has = |name: &str| contents.partitions.iter().any(|partition| partition.name == name);
    let is_installed = is_in_initramfs.or((has("OEM") && has("USR-A")).then_some(true));
    match (is_installed, has_ignition_filesystem(contents)) {
        (Some(false), _) => Some(FirstBootTool::Absent),
        (Some(true), Some(true)) => Some(FirstBootTool::Present),
        (Some(true), None) | (_, Some(false)) => Some(FirstBootTool::LooksElsewhere),
        (None, _) => None,
    }
}
