//! Finds where Debian's packages come from.

use std::fs;

use super::error::BuildError;
use super::host;

/// Suites whose `-updates` and `-security` companions only Debian's own archive has.
const DEBIAN_SUITES: [&str; 6] = ["bookworm", "trixie", "forky", "oldstable", "stable", "testing"];

#[derive(Debug, PartialEq)]
pub(super) struct Mirror {
    pub archive: String,
    pub security: Option<String>,
}

impl Mirror {
    /// The given mirror, else the one in apt's configuration, else the default of Debian's bootstrapping tool.
    pub(super) fn choose(given: Option<&str>) -> Result<Self, BuildError> {
        if let Some(url) = given {
            let is_url = url.starts_with(char::is_alphabetic) && url.contains(":/");
            if !is_url
                || url
                    .contains(|character: char| character.is_whitespace() || character.is_control())
            {
                return Err(BuildError::BadMirror);
            }
            return Ok(Self { archive: url.to_owned(), security: None });
        }
        // Labels are known only after `apt-get update`; the second listing needs none.
        let listing = |flags: &[&str]| {
            let arguments = [
                "indextargets",
                "--format",
                "$(REPO_URI) $(RELEASE) $(LABEL)",
                "Identifier: Packages",
            ];
            host::run(host::APT_GET.command().args(arguments).args(flags)).unwrap_or_default()
        };
        Self::from_apt(&(listing(&[]) + &listing(&["--no-release-info"])))
            .or_else(|| Self::from_mmdebstrap(&fs::read_to_string(host::find("mmdebstrap")?).ok()?))
            .ok_or(BuildError::NoMirror)
    }

    fn from_apt(listing: &str) -> Option<Self> {
        let find = |wanted_label: &str, suffix: &str| {
            listing.lines().find_map(|line| {
                let (url, rest) = line.split_once(' ')?;
                let (suite, label) = rest.split_once(' ')?;
                let is_debian_suite =
                    suite.strip_suffix(suffix).is_some_and(|suite| DEBIAN_SUITES.contains(&suite));
                ((label == wanted_label || is_debian_suite) && !url.starts_with("cdrom:"))
                    .then(|| url.to_owned())
            })
        };
        Some(Self {
            archive: find("Debian", "-updates")?,
            security: find("Debian-Security", "-security"),
        })
    }

    fn from_mmdebstrap(script: &str) -> Option<Self> {
        let default = |variable: &str| {
            script.lines().find_map(|line| {
                let value = line.trim().strip_prefix(variable)?.trim_start().strip_prefix("= '")?;
                Some(value.strip_suffix("';")?.to_owned())
            })
        };
        Some(Self { archive: default("my $mirror")?, security: default("my $secmirror") })
    }

    /// Removes the mirror's login from a program's output.
    pub(super) fn redact(&self, text: &str) -> String {
        let urls = [&self.archive].into_iter().chain(&self.security);
        let logins = urls.filter_map(|url| Some(url.split_once("://")?.1.rsplit_once('@')?.0));
        logins.fold(text.to_owned(), |text, login| text.replace(&format!("{login}@"), ""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debians_archive_is_told_from_other_repositories() {
        let others = "http://vendor.test/debian/ bookworm Vendor\nhttp://ubuntu.test/ noble-updates Ubuntu\n";
        assert_eq!(Mirror::from_apt(others), None);
        let expected =
            Mirror { archive: "http://a.test/".into(), security: Some("http://s.test/".into()) };
        for debian in [
            "http://s.test/ trixie-security Debian-Security\nhttp://a.test/ trixie Debian\n",
            "http://s.test/ bookworm-security $(LABEL)\nhttp://a.test/ bookworm-updates $(LABEL)\n",
        ] {
            assert_eq!(Mirror::from_apt(&format!("{others}{debian}")).as_ref(), Some(&expected));
        }
    }

    #[test]
    fn the_installed_mmdebstrap_yields_its_defaults() {
        let script =
            fs::read_to_string(host::find("mmdebstrap").expect("install mmdebstrap")).unwrap();
        let mirror = Mirror::from_mmdebstrap(&script).unwrap();
        assert!(mirror.archive.ends_with("/debian"));
        assert!(mirror.security.unwrap().ends_with("/debian-security"));
    }

    #[test]
    fn a_mirror_cannot_carry_apt_options_or_further_sources() {
        for url in ["", "a.test/debian", "[trusted=yes] http://a.test", "http://a.test\ndeb"] {
            assert!(matches!(Mirror::choose(Some(url)), Err(BuildError::BadMirror)), "{url:?}");
        }
    }

    #[test]
    fn a_login_is_kept_out_of_messages() {
        let mirror = Mirror::choose(Some("http://me:secret@a.test/debian")).unwrap();
        assert_eq!(
            mirror.redact("no http://me:secret@a.test/debian/dists"),
            "no http://a.test/debian/dists"
        );
    }
}
