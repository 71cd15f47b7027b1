//! What an operator's token may do on the embedded store.

use anyhow::bail;
use jiff::Timestamp;
use muster_kube_store::{Change, Target};

/// What the role `operator` may write.
pub(crate) const OPERATED: [&str; 6] = [
    "agents",
    "agentclassifications",
    "baremetalhosts",
    "machines",
    "nodepools",
    "nodepools/scale",
];

/// The fields of those kinds' specs that it may not: they say where a password goes, or run beside a join token.
pub(crate) const SECRET_BEARING: [(&str, &str); 3] = [
    ("baremetalhosts", "bmc"),
    ("nodepools", "preJoinCommands"),
    ("nodepools", "postJoinCommands"),
];

/// The limits of one operator's token. The default has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    /// It changes nothing, and sees neither Secrets nor the URLs of boot media.
    pub is_read_only: bool,
    /// It sees as little, and changes only hosts and pools.
    pub is_operator: bool,
    /// The one namespace that it works in.
    pub namespace: Option<String>,
    /// When it stops working.
    pub expires: Option<Timestamp>,
}

/// What an operator asks for, in the terms of Kubernetes' access reviews.
pub(crate) enum Ask<'a> {
    Object {
        verb: &'a str,
        target: &'a Target,
    },
    /// Reading a path of the service's own, which tells of all namespaces.
    Path(&'a str),
}

impl Grant {
    /// `viewer`, `operator` or `admin`.
    pub fn role(&self) -> &'static str {
        match (self.is_read_only, self.is_operator) {
            (true, _) => "viewer",
            (false, true) => "operator",
            (false, false) => "admin",
        }
    }

    /// Whether it may see Secrets, and the URLs of boot media. With an ISO it could enrol a host of its own making, and
    /// have that sent first-boot data.
    pub(crate) fn sees_secrets(&self) -> bool {
        !self.is_read_only && !self.is_operator
    }

    /// Says why not, for what only the object before and after can show.
    pub(super) fn check_change(&self, change: &Change<'_>) -> Result<(), String> {
        let [old, new] = [change.old, change.new].map(|it| it.map(|object| &object["spec"]));
        // The collector would delete a record that was given an owner.
        let differs = |part| {
            change.old.and_then(|it| it.pointer(part)) != change.new.and_then(|it| it.pointer(part))
        };
        let is_forged =
            ["/spec", "/metadata/labels", "/metadata/ownerReferences"].into_iter().any(differs);
        if change.resource == "auditrecords" && old.is_some() && is_forged {
            return Err("no token can change or delete a record of the audit log".into());
        }
        let Some(new) = new.filter(|_| self.is_operator) else { return Ok(()) };
        let is_changed = |field: &str| old.and_then(|it| it.get(field)) != new.get(field);
        let mut fields = SECRET_BEARING.iter().filter(|(kind, _)| *kind == change.resource);
        fields.find(|(_, field)| is_changed(field)).map_or(Ok(()), |(_, field)| {
            Err(format!("an operator cannot change spec.{field}; ask an admin"))
        })
    }

    /// Says why not, in words that follow "the token".
    pub(super) fn check(&self, ask: &Ask<'_>) -> anyhow::Result<()> {
        let (is_read, target) = match ask {
            Ask::Object { verb, target } => {
                (matches!(*verb, "get" | "list" | "watch"), Some(*target))
            }
            Ask::Path(_) => (true, None),
        };
        let is = |resource: &str| target.is_some_and(|target| target.resource == resource);
        if self.is_read_only && !is_read {
            bail!("is read-only");
        }
        if self.is_read_only && is("secrets") {
            bail!("is read-only, which excludes Secrets");
        }
        if self.is_operator && is("secrets") {
            bail!("is an operator's, which excludes Secrets; ask an admin");
        }
        if self.is_operator && !is_read && !OPERATED.into_iter().any(is) {
            bail!("is an operator's, which changes only hosts and pools; ask an admin");
        }
        let Some(own) = &self.namespace else { return Ok(()) };
        // The service believes a status, and some name objects of other namespaces.
        if !is_read && target.is_some_and(|target| target.resource.ends_with("/status")) {
            bail!("is confined to the namespace {own}, and so writes no status");
        }
        let is_inside = target.is_some_and(|target| target.namespace == *own);
        let is_own_namespace = is("namespaces") && target.is_some_and(|target| target.name == *own);
        let is_shared = is("customresourcedefinitions") || is("kubernetesreleases");
        if is_inside || (is_read && (is_own_namespace || is_shared)) {
            Ok(())
        } else {
            bail!("is confined to the namespace {own}")
        }
    }
}
