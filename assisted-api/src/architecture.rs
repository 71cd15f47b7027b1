//! The processors that Muster installs on, and what each project calls them.

use serde::{Deserialize, Serialize};

/// A family of processors.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// 64-bit x86.
    #[default]
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

impl Architecture {
    /// Every one.
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    /// The one that this program runs on.
    pub const NATIVE: Self =
        if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// Reads Linux's name or Debian's.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| [it.name(), it.debian()].contains(&name))
    }

    /// As `uname -m` prints it.
    pub const fn name(self) -> &'static str {
        self.either("x86_64", "aarch64")
    }

    /// As Debian, Kubernetes and container registries call it.
    pub const fn debian(self) -> &'static str {
        self.either("amd64", "arm64")
    }

    /// As in the names of UEFI programs.
    pub const fn efi(self) -> &'static str {
        self.either("x64", "aa64")
    }

    /// As GRUB calls it.
    pub const fn grub(self) -> &'static str {
        self.either("x86_64", "arm64")
    }

    /// The text for this architecture.
    pub const fn either(self, x86_64: &'static str, aarch64: &'static str) -> &'static str {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }
}

impl std::fmt::Display for Architecture {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}
