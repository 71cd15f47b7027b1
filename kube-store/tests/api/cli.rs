//! Real kubectl and oc.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::lab::{Lab, PATIENCE, assert_has, widget};

async fn everyday_commands(program: &'static str) {
    let lab = Lab::new().await;
    let cli = lab.cli(program).await;
    assert_eq!(
        cli.apply(&widget("a", json!({"colour": "red"}))).await,
        "widget.example.test/a created"
    );
    assert_eq!(
        cli.apply(&widget("a", json!({"colour": "red"}))).await,
        "widget.example.test/a unchanged"
    );
    cli.ok("label wd a example.test/rack=r4").await;
    cli.ok("annotate wd a why=because").await;
    cli.ok("edit wd a").await;
    cli.ok("scale wd a --current-replicas=1 --replicas=2").await;
    cli.ok("scale wd a --replicas=3").await;
    let status = json!({"status": {"conditions": [{"type": "Old", "status": "False"}, {"type": "Ready", "status": "True"}]}});
    cli.ok(&format!("patch wd a --subresource=status --type=merge -p {status}")).await;
    cli.ok("wait wd/a --for=condition=Ready").await;
    assert_eq!(
        cli.ok("get toys -o wide").await,
        "NAME COLOUR REPLICAS READY RACK\na green 3 True r4"
    );
    assert_has(&cli.ok("describe wd a").await, "Annotations: why: because");

    let mut object = cli.get("wd a").await;
    assert_eq!(object["metadata"]["generation"], 4);
    object["spec"]["note"] = "replaced".into();
    cli.feed("replace -f -", &object).await.unwrap();
    assert_has(
        &cli.feed("replace -f -", &object).await.unwrap_err(),
        "the object has been modified",
    );
    assert_has(
        &cli.ok(r#"patch wd a --type=merge -p {"spec":{"replicas":3}}"#).await,
        "(no change)",
    );
    cli.ok("delete wd a").await;
    assert_has(&cli.fails("get wd a").await, r#"widgets.example.test "a" not found"#);
}

#[tokio::test]
async fn kubectl_runs_the_everyday_commands() {
    everyday_commands("kubectl").await;
}

#[tokio::test]
async fn oc_runs_the_everyday_commands() {
    everyday_commands("oc").await;
}

#[tokio::test]
async fn kinds_are_discovered_and_explained() {
    let lab = Lab::new().await;
    let cli = lab.cli("kubectl").await;
    assert_has(&cli.ok("api-resources").await, "widgets wd example.test/v1 true Widget");
    assert_has(&cli.ok("explain widget.spec.colour").await, "The paint on the widget.");
    assert_has(&cli.ok("explain secret").await, "stringData <map[string]string>");
    assert_has(&cli.ok("version").await, "Server Version: v1.34");
    cli.ok("wait crd/widgets.example.test --for=condition=Established").await;
    assert_has(&cli.fails("delete crd widgets.example.test").await, "can only be read");
}

#[tokio::test]
async fn namespaces_and_secrets_arrive_as_protobuf() {
    let lab = Lab::new().await;
    let cli = lab.cli("kubectl").await;
    assert_has(&cli.fails("create secret generic s -n lab").await, r#"namespaces "lab" not found"#);
    cli.ok("create ns lab --save-config").await;
    cli.ok("create secret generic s -n lab --from-literal=a=b --from-literal=empty=").await;
    assert_eq!(cli.get("secret s -n lab").await["data"], json!({"a": "Yg==", "empty": ""}));
    assert_has(&cli.ok("get secrets -A").await, "lab s Opaque 2 ");
    assert_has(&cli.ok("describe ns lab").await, "Status: Active");
    cli.ok("delete ns lab").await;
    assert_eq!(cli.ok("get ns,secrets -A -o name").await, "namespace/default");
}

#[tokio::test]
async fn applying_a_secret_merges_its_lists() {
    let lab = Lab::new().await;
    let cli = lab.cli("kubectl").await;
    let secret = |finalizers: [&str; 2], value: &str| {
        let metadata = json!({"name": "s", "finalizers": finalizers});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": value}})
    };
    cli.apply(&secret(["a.test/1", "a.test/2"], "a")).await;
    cli.ok(r#"patch secret s -p {"metadata":{"finalizers":["a.test/other"]}}"#).await;
    assert_eq!(cli.apply(&secret(["a.test/3", "a.test/1"], "b")).await, "secret/s configured");
    let stored = cli.get("secret s").await;
    assert_eq!((&stored["data"], stored.get("stringData")), (&json!({"key": "Yg=="}), None));
    assert_eq!(stored["metadata"]["finalizers"], json!(["a.test/3", "a.test/other", "a.test/1"]));
}

#[tokio::test]
async fn mistakes_are_named_and_store_nothing() {
    let lab = Lab::new().await;
    let cli = lab.cli("kubectl").await;
    let misspelt = widget("a", json!({"color": "red"}));
    assert_has(
        &cli.feed("apply -f -", &misspelt).await.unwrap_err(),
        r#"strict decoding error: unknown field "spec.color""#,
    );
    assert_has(
        &cli.feed("apply -f -", &widget("a", json!({"colour": "blue"}))).await.unwrap_err(),
        r#"The Widget "a" is invalid: spec.colour: Unsupported value: "blue": supported values: "red", "green""#,
    );
    assert_has(
        &cli.feed("apply --server-side -f -", &widget("Zürich 1", json!({}))).await.unwrap_err(),
        "the name \"Zürich 1\" is not valid",
    );
    assert_has(
        &cli.feed("apply --server-side --validate=ignore -f -", &misspelt).await.unwrap_err(),
        r#"unknown field "spec.color""#,
    );
    let warned = cli.feed("create --validate=warn --dry-run=server -f -", &misspelt).await.unwrap();
    assert_has(&warned, r#"Warning: unknown field "spec.color""#);
    assert_has(&cli.ok("get wd").await, "No resources found");
}

#[tokio::test]
async fn lists_are_applied_paged_and_watched() {
    let lab = Lab::new().await;
    let cli = lab.cli("kubectl").await;
    cli.apply(&json!({"apiVersion": "v1", "kind": "List", "items": (["b", "c", "a"].map(|name| widget(name, json!({}))))})).await;
    let mut watch =
        cli.command("get wd -w --chunk-size=2 --no-headers --output-watch-events").spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next = async || {
        let line =
            tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!([next().await, next().await, next().await], ["ADDED a 1", "ADDED b 1", "ADDED c 1"]);
    cli.ok("delete wd b").await;
    assert_eq!(next().await, "DELETED b 1");
}

#[tokio::test]
async fn events_are_shown_with_their_object() {
    let lab = Lab::new().await;
    let cli = lab.cli("kubectl").await;
    cli.apply(&widget("a", json!({}))).await;
    let uid = &cli.get("wd a").await["metadata"]["uid"];
    for (name, reason) in [("a", "Painted"), ("b", "Dropped")] {
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "e-"}, "reason": reason, "type": "Normal",
            "involvedObject": {"kind": "Widget", "namespace": "default", "name": name, "uid": uid}, "message": "It happened",
        });
        cli.feed("create -f -", &event).await.unwrap();
    }
    let described = cli.ok("describe wd a").await;
    assert!(described.contains("Painted") && !described.contains("Dropped"), "{described}");
    let table = cli.ok("get events --field-selector reason=Dropped").await;
    assert_eq!(
        table,
        "LAST SEEN TYPE REASON OBJECT MESSAGE\n<unknown> Normal Dropped widget/b It happened"
    );
}
