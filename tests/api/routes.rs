//! Every route and verb, against every role: everywhere, in the namespace that is asked about, and in another.

use serde_json::Value;

use super::operators::Operator;
use super::populated;
use crate::lab::{Run, SERVICE, Site};

const REST: &str = "/api/assisted-install/v2";
const ROLES: [&str; 3] = ["viewer", "operator", "admin"];
const NOBODY: usize = 3;

/// Which tokens of a sufficient role may, besides those that are not confined.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    /// Those that are confined to `lab`.
    Lab,
    None,
    All,
}

#[derive(Debug)]
struct Call {
    method: String,
    path: String,
    least_role: usize,
    reach: Reach,
}

fn call(method: &str, path: String, least_role: usize, reach: Reach) -> Call {
    Call { method: method.into(), path, least_role, reach }
}

fn document(site: &Site, path: &str) -> Value {
    serde_json::from_str(&site.api(path).succeed()).unwrap()
}

/// All that discovery lists. No object has the name or the label that they ask for.
fn kubernetes_calls(site: &Site) -> Vec<Call> {
    let groups = document(site, "/apis")["groups"].take();
    let versions =
        groups.as_array().unwrap().iter().flat_map(|it| it["versions"].as_array().unwrap());
    let bases = versions.map(|it| format!("/apis/{}", it["groupVersion"].as_str().unwrap()));
    let mut calls = Vec::new();
    for base in bases.chain(["/api/v1".into()]) {
        for resource in document(site, &base)["resources"].as_array().unwrap() {
            let (name, is_namespaced) =
                (resource["name"].as_str().unwrap(), resource["namespaced"] == true);
            let (plural, part) = name.split_once('/').unwrap_or((name, ""));
            let all =
                format!("{base}{}/{plural}", if is_namespaced { "/namespaces/lab" } else { "" });
            let one = format!("{all}/absent/{part}");
            let operated =
                "agents agentclassifications baremetalhosts machines nodepools nodepools/scale";
            let to_read = if name == "secrets" { 2 } else { 0 };
            let to_write = if operated.split(' ').any(|it| it == name) { 1 } else { 2 };
            let inside = if is_namespaced { Reach::Lab } else { Reach::None };
            let is_shared = ["customresourcedefinitions", "kubernetesreleases"].contains(&name);
            let reading = if is_shared { Reach::All } else { inside };
            let writing = if part == "status" { Reach::None } else { inside };
            for verb in resource["verbs"].as_array().unwrap() {
                let matching_none = format!("{all}?labelSelector=absent");
                calls.push(match verb.as_str().unwrap() {
                    "get" => call("GET", one.clone(), to_read, reading),
                    "list" => call("GET", matching_none, to_read, reading),
                    // The bad number ends it at once.
                    "watch" => {
                        call("GET", format!("{all}?watch=1&timeoutSeconds=x"), to_read, reading)
                    }
                    "create" => call("POST", all.clone(), to_write, writing),
                    "update" => call("PUT", one.clone(), to_write, writing),
                    "patch" => call("PATCH", one.clone(), to_write, writing),
                    "delete" => call("DELETE", one.clone(), to_write, writing),
                    "deletecollection" => call("DELETE", matching_none, to_write, writing),
                    other => panic!("no rule for {other}"),
                });
            }
            if is_namespaced && part.is_empty() {
                calls.push(call("GET", format!("{base}/{plural}"), to_read, Reach::None));
            }
        }
    }
    calls
}

/// All that the REST API's own document lists. A route that this does not know is taken to be for hosts alone.
fn rest_calls(site: &Site, agent: &str) -> Vec<Call> {
    let infra_env = document(site, &format!("{REST}/infra-envs"))[0]["id"].take();
    let mut calls = Vec::new();
    for (path, methods) in
        document(site, &format!("{REST}/openapi.json"))["paths"].as_object().unwrap()
    {
        for method in methods.as_object().unwrap().keys() {
            let short = path.trim_start_matches(REST).replace("/infra-envs/{infra_env_id}", "env");
            let (least_role, reach) = match (method.as_str(), short.as_str()) {
                ("get", "/openapi.json") => continue,
                ("get", "/infra-envs") => (0, Reach::All),
                // A confined token makes it in its own namespace.
                ("post", "/infra-envs") => (2, Reach::All),
                ("get", "env" | "env/hosts" | "env/hosts/{host_id}" | "/events") => (0, Reach::Lab),
                ("patch" | "delete", "env") | ("get", "env/downloads/image-url") => (2, Reach::Lab),
                (_, "env/hosts/{host_id}" | "env/hosts/{host_id}/actions/install") => {
                    (1, Reach::Lab)
                }
                _ => (NOBODY, Reach::None),
            };
            let mut path = path.replace("/events", "/events?infra_env_id={infra_env_id}");
            path = path
                .replace("{infra_env_id}", infra_env.as_str().unwrap())
                .replace("{namespace}", "lab");
            path = path
                .replace("{host_id}", agent)
                .replace("{name}", agent)
                .replace("{program}", "vmlinuz");
            path = path.replace("{install_id}", agent).replace("{step_id}", agent);
            calls.push(call(&method.to_uppercase(), path, least_role, reach));
        }
    }
    calls
}

fn own_calls(agent: &str) -> Vec<Call> {
    let console = |path: &str| format!("/console/api/namespaces/lab/{path}");
    let cluster =
        |path: &str| format!("/api/muster/v1/namespaces/lab/hostedclusters/absent/{path}");
    let plane = |path: &str| format!("/api/muster/v1/control-planes/{agent}/{path}");
    let tunnel = format!("/api/muster/v1/namespaces/lab/agents/{agent}/tunnel");
    vec![
        call("GET", "/metrics".into(), 0, Reach::None),
        call("GET", "/openapi/v2".into(), 0, Reach::All),
        call("GET", "/openapi/v3".into(), 0, Reach::All),
        call("GET", "/apis".into(), 0, Reach::All),
        call("HEAD", "/console/api/feed".into(), 0, Reach::All),
        call("GET", console(&format!("hosts/{agent}")), 0, Reach::Lab),
        call("GET", console(&format!("hosts/{agent}/events")), 0, Reach::Lab),
        call("GET", console(&format!("hosts/{agent}/log")), 2, Reach::Lab),
        call("POST", console("previews"), 1, Reach::Lab),
        call("POST", console("decisions"), 1, Reach::Lab),
        call("POST", console("machines/absent/power"), 1, Reach::Lab),
        // The others use the Kubernetes API with the caller's token, which tests/api/console/forms.rs checks.
        call("POST", "/console/api/forms/create-release".into(), 2, Reach::None),
        call("POST", "/console/api/forms/audit".into(), 0, Reach::All),
        call("GET", cluster("logs/etcd"), 2, Reach::Lab),
        call("GET", cluster("snapshot"), 2, Reach::Lab),
        call("PUT", plane("snapshot"), 2, Reach::None),
        call("POST", tunnel, NOBODY, Reach::None),
    ]
}

/// The status of each. Nearly every body is empty, so that a request which is let through changes nothing.
fn statuses(site: &Site, token: &str, calls: &[&Call]) -> Vec<String> {
    let one = |Call { method, path, .. }: &&Call| {
        let how = match method.as_str() {
            "HEAD" => "head".into(),
            "POST" if path.ends_with("v2/infra-envs") => r#"json = {"name":"made"}"#.into(),
            _ => format!("request = {method}"),
        };
        format!(
            "url = \"{SERVICE}{path}\"\n{how}\noauth2-bearer = {token}\ncacert = {}\nnoproxy = *\n\
             output = /dev/null\nwrite-out = \"%{{http_code}} \"\n",
            site.path("data/ca.crt").display()
        )
    };
    let config = Vec::from_iter(calls.iter().map(one)).join("next\n");
    let mut curl = std::process::Command::new("curl");
    let said = curl.args(["--silent", "--config", "-"]).attempt_with(config.as_bytes()).unwrap();
    let statuses = Vec::from_iter(said.split_whitespace().map(String::from));
    assert_eq!(statuses.len(), calls.len());
    statuses
}

#[test]
fn every_route_and_verb_takes_the_roles_that_it_should_and_no_other() {
    let (_hosts, site) = populated(&[], 1);
    let agent = site.await_agent().id;
    let all = [kubernetes_calls(&site), own_calls(&agent), rest_calls(&site, &agent)];
    let all = Vec::from_iter(all.into_iter().flatten());
    assert!(all.len() > 200, "{all:#?}");
    let mut holders = vec![("wrong.token".to_owned(), None, "")];
    for (rank, role) in ROLES.into_iter().enumerate() {
        for namespace in ["", "lab", "other"] {
            let flag = if namespace.is_empty() { "" } else { " --only-namespace=" };
            let arguments = format!("{role}{rank}{namespace} --role {role}{flag}{namespace}");
            holders.push((Operator::new(&site, &arguments).token(), Some(rank), namespace));
        }
    }
    let (mut wrong, mut deletions) = (Vec::new(), Vec::new());
    for (token, rank, namespace) in &holders {
        let is_allowed = |call: &Call| {
            let is_within = match call.reach {
                Reach::Lab => *namespace != "other",
                Reach::None => namespace.is_empty(),
                Reach::All => true,
            };
            *rank >= Some(call.least_role) && is_within
        };
        // These need no body, and would take away what the others ask about.
        let is_final = |call: &&Call| {
            call.path.starts_with(REST)
                && (call.method == "DELETE" || call.path.ends_with("/install"))
                && is_allowed(call)
        };
        let (last, calls): (Vec<_>, Vec<_>) = all.iter().partition(is_final);
        deletions.push((token, last));
        for (call, status) in calls.iter().zip(statuses(&site, token, &calls)) {
            if ["401", "403"].contains(&status.as_str()) == is_allowed(call)
                || status.starts_with('5')
            {
                wrong.push(format!("{status} for {rank:?} in {namespace:?}: {call:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    for (token, calls) in deletions.iter().filter(|(_, calls)| !calls.is_empty()) {
        assert!(!statuses(&site, token, calls).iter().any(|it| it == "401" || it == "403"));
    }
    let left = site.kubectl("get agents,infraenvs -o jsonpath={.items[*].metadata.name}").succeed();
    assert_eq!(left, "made");
}
