//! A control plane's folder. Its programs can read `bin` and `config`, and etcd alone can write, in `etcd`.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use muster_assisted_api::resources::ReleaseFile;
use muster_lifecycle::clusters::control_plane::EGRESS_SOCKET;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;
use uuid::Uuid;

use crate::controllers::releases::ProgramCache;
use crate::platform::sandbox::{self, Sandbox};

pub(super) const DATA: &str = "etcd/data";

/// A snapshot that etcd is to start from.
pub(super) const TO_RESTORE: &str = "config/restore.db";

const LINKED: &str = "bin/release.v1.json";

/// How much of a log is shown.
const LOG_END: u64 = 256 << 10;

/// The files that a control plane runs from. It keeps them although their release is changed or deleted.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Programs {
    pub(super) version: String,
    pub(super) files: Vec<ReleaseFile>,
}

impl Programs {
    pub(super) fn has(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name)
    }

    /// Where `cache` has each of the files.
    pub(super) fn sources(&self, cache: &ProgramCache) -> anyhow::Result<Vec<PathBuf>> {
        let source = |file: &ReleaseFile| {
            cache.path(&file.sha256).context("its release is being fetched again")
        };
        self.files.iter().map(source).collect()
    }
}

#[derive(Clone)]
pub(crate) struct Folder {
    path: PathBuf,
    user: Option<u32>,
}

impl Folder {
    pub(super) fn of(parent: &Path, cluster: Uuid) -> Self {
        Self {
            path: parent.join(cluster.to_string()),
            user: sandbox::spare_user(cluster.as_fields().0),
        }
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        for (name, mode) in [
            ("", 0o755),
            ("bin", 0o755),
            ("config", 0o755),
            ("run", 0o755),
            ("etcd", 0o700),
            ("logs", 0o700),
        ] {
            fs::create_dir_all(self.path(name))?;
            fs::set_permissions(self.path(name), Permissions::from_mode(mode))?;
        }
        self.hand_over("etcd")
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn hand_over(&self, name: &str) -> io::Result<()> {
        self.user.map_or(Ok(()), |user| chown(self.path(name), Some(user), Some(user)))
    }

    pub(super) fn sandbox(&self, program: &str) -> Sandbox {
        let writable = program.starts_with("etcd").then(|| "etcd".into()).into_iter().collect();
        Sandbox {
            folder: self.path.clone(),
            user: self.user,
            readable: ["bin", "config", "run"].map(String::from).into(),
            writable,
        }
    }

    pub(crate) fn has_data(&self) -> bool {
        self.path(DATA).join("member").exists()
    }

    /// A file that is deleted unless it is kept.
    pub(crate) fn new_file(&self) -> io::Result<tempfile::NamedTempFile> {
        tempfile::NamedTempFile::new_in(self.path("logs"))
    }

    /// Puts `file` in place at one stroke, for the control plane alone to read.
    pub(super) fn keep(&self, file: tempfile::NamedTempFile, name: &str) -> io::Result<()> {
        self.user.map_or(Ok(()), |user| chown(file.path(), Some(user), Some(user)))?;
        Ok(file.persist(self.path(name)).map(drop)?)
    }

    /// Has etcd start from the snapshot in `file`, if it has no data.
    pub(crate) fn restore_from(&self, file: tempfile::NamedTempFile) -> io::Result<()> {
        file.as_file().sync_all()?;
        self.keep(file, TO_RESTORE)
    }

    pub(crate) fn snapshot_to_restore(&self) -> Option<File> {
        File::open(self.path(TO_RESTORE)).ok()
    }

    pub(super) fn write_config(&self, name: &str, contents: &str) -> io::Result<()> {
        let mut file = self.new_file()?;
        file.write_all(contents.as_bytes())?;
        self.keep(file, &format!("config/{name}"))
    }

    pub(super) fn programs(&self) -> Option<Programs> {
        serde_json::from_slice(&fs::read(self.path(LINKED)).ok()?).ok()
    }

    /// The list goes first and comes back last, so that a crash leaves no mixture that passes for whole.
    pub(super) fn link(&self, programs: &Programs, sources: &[PathBuf]) -> anyhow::Result<()> {
        let _ = fs::remove_file(self.path(LINKED));
        fs::remove_dir_all(self.path("bin"))?;
        self.create()?;
        for (file, source) in programs.files.iter().zip(sources) {
            fs::hard_link(source, self.path("bin").join(&file.name))?;
        }
        Ok(fs::write(self.path(LINKED), serde_json::to_vec(programs)?)?)
    }

    pub(super) fn listen_for_egress(&self) -> io::Result<UnixListener> {
        let _ = fs::remove_file(self.path(EGRESS_SOCKET));
        // A socket's path may have 107 bytes, which the data folder's alone may exceed.
        let folder = File::open(&self.path)?;
        let listener =
            UnixListener::bind(format!("/proc/self/fd/{}/{EGRESS_SOCKET}", folder.as_raw_fd()))?;
        self.hand_over(EGRESS_SOCKET).map(|()| listener)
    }

    pub(super) fn log_path(&self, program: &str) -> PathBuf {
        self.path(&format!("logs/{program}.log"))
    }

    /// The end of what `program` has printed.
    pub(crate) fn log(&self, program: &str) -> io::Result<Vec<u8>> {
        let (mut end, current) = (Vec::new(), self.log_path(program));
        for mut file in [current.with_extension("old"), current].iter().flat_map(File::open) {
            let length = file.metadata()?.len();
            file.seek(SeekFrom::Start(length.saturating_sub(LOG_END)))?;
            file.take(LOG_END).read_to_end(&mut end)?;
        }
        Ok(end.split_off(end.len().saturating_sub(LOG_END as usize)))
    }
}
