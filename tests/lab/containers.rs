//! Muster's container image.

use std::process::Command;

use super::{Folder, Run, workspace};

/// buildah, with its storage in `folder`.
pub fn buildah(folder: &Folder, arguments: &str) -> Command {
    // So that what it starts ends with it.
    let mut command = Command::new("unshare");
    command.args(["--pid", "--kill-child", "--mount-proc", "buildah"]);
    command.env("BUILDAH_ISOLATION", "chroot").env_remove("KUBERNETES_SERVICE_HOST");
    command.args(["--storage-driver", "vfs", "--root"]).arg(folder.path("root"));
    command.arg("--runroot").arg(folder.path("run")).args(arguments.split(' '));
    command
}

/// Builds `localhost/muster`. Making its base needs the real network.
pub fn build_container_image(folder: &Folder) {
    let base = Command::new(workspace().join("scripts/container-base")).succeed();
    let empty = buildah(folder, "from scratch").succeed();
    buildah(folder, &format!("add {empty} {base} /")).succeed();
    buildah(folder, &format!("commit --rm {empty} base")).succeed();
    let build = "bud --pull-never --build-arg BASE=localhost/base --tag muster";
    buildah(folder, build).arg(workspace()).succeed();
}
