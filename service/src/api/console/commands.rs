//! The commands of `muster` that the console's forms may run, and with which flags.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::jobs::Upload;

/// The form's name, the command, and the flags that the form may add. `@` marks a flag whose value is an uploaded file, and
/// by itself an operand that is one. No other flag may name a file, as that would be one of the service's own.
const COMMANDS: [(&str, &str, &str); 18] = [
    (
        "create-profile",
        "profile create --no-wait",
        "os image checksum first-boot resident @user-data",
    ),
    ("delete-profile", "profile delete", ""),
    ("create-infraenv", "infraenv create", "profile label ntp image-sharing architecture @ssh-key"),
    ("change-infraenv", "infraenv set", "profile label ntp image-sharing @ssh-key"),
    ("delete-infraenv", "infraenv delete", ""),
    (
        "import",
        "import --wait=20",
        "@ infraenv sheet bmc-username insecure no-approve @bmc-password-file @ca-file",
    ),
    ("export-hosts", "host list --output=csv", ""),
    ("begin-maintenance", "host maintenance begin --no-wait", "reason"),
    ("end-maintenance", "host maintenance end", ""),
    ("create-release", "release create --no-wait", "version from distribution"),
    (
        "create-cluster",
        "cluster create",
        "hosted no-wait release distribution profile api-server-address virtual-ip servers workers selector",
    ),
    ("delete-cluster", "cluster delete", ""),
    ("kubeconfig", "kubeconfig", ""),
    ("create-pool", "pool create", "cluster profile replicas selector"),
    ("scale", "pool scale", ""),
    ("roll-out", "pool rollout --no-wait", "profile max-unavailable all pause resume cancel"),
    ("delete-pool", "pool delete", ""),
    ("audit", "audit --output=json", "user since last"),
];

/// What a form sends.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Form {
    /// Empty for all that the token may see.
    namespace: String,
    /// Each a flag, and its value if it takes one.
    flags: Vec<(String, Option<String>)>,
    operands: Vec<String>,
    /// By flag.
    pub(super) files: BTreeMap<String, Upload>,
    pub(super) agreed: Option<String>,
}

impl Form {
    /// The arguments but for the files'. No text of the form's can become a flag.
    pub(super) fn arguments(&self, name: &str) -> anyhow::Result<Vec<String>> {
        let found = COMMANDS.iter().find(|(known, ..)| *known == name);
        let (_, command, allowed) = found.context("the console has no such form; load it again")?;
        let is_allowed = |flag: &str| !flag.is_empty() && allowed.split(' ').any(|it| it == flag);
        let mut arguments = Vec::from_iter(command.split(' ').map(String::from));
        for (flag, value) in &self.flags {
            ensure!(is_allowed(flag) && !flag.starts_with('@'), "that form has no field {flag}");
            arguments
                .push(value.as_ref().map_or(format!("--{flag}"), |it| format!("--{flag}={it}")));
        }
        for flag in self.files.keys() {
            ensure!(is_allowed(&format!("@{flag}")), "that form takes no file for {flag}");
        }
        ensure!(
            self.operands.is_empty() || !is_allowed("@"),
            "that form takes a file, and not its name"
        );
        if !self.namespace.is_empty() {
            arguments.push(format!("--namespace={}", self.namespace));
        }
        arguments.push("--".into());
        arguments.extend(self.operands.iter().cloned());
        Ok(arguments)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_form_can_name_neither_a_file_of_the_service_nor_a_flag_of_its_own() {
        let arguments =
            |name, form| Form::deserialize(form).unwrap().arguments(name).map(|it| it.join(" "));
        let form = json!({"namespace": "lab", "flags": [["image", "--yes"], ["resident", null]], "operands": ["--replace"]});
        assert_eq!(
            arguments("create-profile", form).unwrap(),
            "profile create --no-wait --image=--yes --resident --namespace=lab -- --replace"
        );
        for (name, form) in [
            ("serve", json!({})),
            ("import", json!({"operands": ["/etc/passwd"]})),
            ("import", json!({"flags": [["yes", null]]})),
            ("import", json!({"flags": [["ca-file", "/etc/passwd"]]})),
            ("import", json!({"flags": [["@ca-file", "/etc/passwd"]]})),
            ("scale", json!({"flags": [["", null]]})),
            ("audit", json!({"files": {"kubeconfig": {"name": "a", "data": ""}}})),
        ] {
            assert!(arguments(name, form.clone()).is_err(), "{name} {form}");
        }
    }
}
