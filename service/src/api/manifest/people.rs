//! The roles for people, which match those of the embedded store's tokens. Nobody is bound to them.

use muster_assisted_api::resources;
use serde_json::{Value, json};

use super::{OWN_GROUP, RBAC, READ, metadata, rule};
use crate::platform::access::{OPERATED, SECRET_BEARING};

const WRITE: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// No kind has this name. The right to it marks whoever is bound to `muster-operator`.
const MARK: &str = "operators";
const POLICY: &str = "muster-operator";

/// The ClusterRoles, and the policy that holds an operator to what RBAC cannot say. `without` are others' kinds.
pub(super) fn objects(without: &[String]) -> Vec<Value> {
    let (mut viewer, mut operator, mut admin) = (Vec::new(), Vec::new(), Vec::new());
    for definition in resources::definitions() {
        let (group, kind) = (&definition.spec.group, definition.spec.names.plural.as_str());
        if without.contains(&format!("{kind}.{group}")) {
            continue;
        }
        viewer.push(rule(group, kind, &READ));
        let operated = OPERATED.iter().filter(|it| it.split('/').next() == Some(kind));
        operator.extend(operated.map(|it| rule(group, it, &WRITE)));
        admin.extend((kind != "auditrecords").then(|| rule(group, kind, &WRITE)));
    }
    viewer.extend([rule("", "events", &READ), rule(OWN_GROUP, "nodepools/scale", &READ)]);
    operator.push(rule(OWN_GROUP, MARK, &["get"]));
    admin.extend([rule(OWN_GROUP, "nodepools/scale", &WRITE), rule("", "secrets", &["*"])]);
    let roles = [("viewer", Vec::new()), ("operator", operator), ("admin", admin)];
    let roles = roles.map(|(name, more)| {
        let (metadata, rules) = (metadata(&format!("muster-{name}"), ""), [&viewer[..], &more].concat());
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": metadata, "rules": rules})
    });
    roles.into_iter().chain(policy()).collect()
}

fn policy() -> [Value; 2] {
    let may_get = |group: &str, resource: &str| {
        format!(
            "authorizer.group('{group}').resource('{resource}').namespace(request.namespace).check('get').allowed()"
        )
    };
    let stays = SECRET_BEARING.map(|(kind, field)| {
        let expression = format!(
            "request.resource.resource != '{kind}' || \
             object.?spec.?{field} == (oldObject == null ? optional.none() : oldObject.?spec.?{field})"
        );
        json!({"expression": expression, "reason": "Forbidden", "message": format!("an operator cannot change spec.{field}; ask an admin")})
    });
    let rule = json!({
        "apiGroups": [OWN_GROUP, "metal3.io"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"],
        "resources": ["baremetalhosts", "nodepools"],
    });
    let is_operator = format!("{} && !{}", may_get(OWN_GROUP, MARK), may_get("", "secrets"));
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "is-operator", "expression": is_operator}],
        "validations": stays,
    });
    let binding = json!({"policyName": POLICY, "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata(POLICY, ""), "spec": spec})
    })
}
