//! What creates, updates and patches store.

use futures::future::join_all;
use muster_kube_store::Store;
use serde_json::{Value, json};

use crate::lab::{
    Api, Lab, SECRETS, WIDGETS, assert_refused, at, definition, names, version, widget,
};

#[tokio::test]
async fn a_new_object_is_pruned_defaulted_and_stamped() {
    let lab = Lab::new().await;
    let spec = json!({"note": null, "code": null, "parts": [{"name": "x", "stray": 1}], "free": {"a": null}, "port": "http"});
    let mut sent = widget("", spec);
    sent["metadata"] = json!({"generateName": "w-", "uid": "mine", "generation": 7, "deletionTimestamp": "2020-01-01T00:00:00Z"});
    sent["status"] = json!({"replicas": 3});
    let stored = lab.post(WIDGETS, &sent).await.unwrap();
    let spec = json!({"note": null, "parts": [{"name": "x", "spare": false}], "free": {"a": null}, "port": "http", "replicas": 1});
    assert_eq!((&stored["spec"], stored.get("status")), (&spec, None));
    let metadata = &stored["metadata"];
    assert_eq!((&metadata["generation"], metadata.get("deletionTimestamp")), (&json!(1), None));
    assert_ne!(metadata["uid"], "mine");
    let name = metadata["name"].as_str().unwrap();
    assert!(name.starts_with("w-") && name.len() == 7, "{name}");
    assert_eq!(lab.get(&at(name)).await.unwrap(), stored);
    assert_refused(lab.post(WIDGETS, &widget(name, json!({}))).await, 409, "already exists");
}

#[tokio::test]
async fn status_and_spec_are_written_apart_and_only_spec_raises_the_generation() {
    let lab = Lab::new().await;
    lab.add("a", json!({})).await;
    let all = |count: u8| json!({"spec": {"replicas": count}, "status": {"replicas": count}});
    let seen = |object: Value| {
        json!([
            object["spec"]["replicas"],
            object["status"]["replicas"],
            object["metadata"]["generation"]
        ])
    };
    assert_eq!(seen(lab.patch(&at("a/status"), all(5)).await.unwrap()), json!([1, 5, 1]));
    assert_eq!(seen(lab.patch(&at("a"), all(6)).await.unwrap()), json!([6, 5, 2]));
    let labels = json!({"metadata": {"labels": {"a": "b"}, "generation": 9}});
    assert_eq!(seen(lab.patch(&at("a"), labels).await.unwrap()), json!([6, 5, 2]));
    assert_refused(
        lab.patch(&at("a/status"), json!({"status": {"replicas": "x"}})).await,
        422,
        "status.replicas",
    );
}

#[tokio::test]
async fn writes_that_change_nothing_and_dry_runs_leave_the_store_as_it_was() {
    let lab = Lab::new().await;
    let stored = lab.add("a", json!({})).await;
    let before = lab.get(WIDGETS).await.unwrap();
    assert_eq!(lab.put(&at("a"), &stored).await.unwrap(), stored);
    assert_eq!(
        lab.patch(&at("a"), json!({"spec": {"replicas": null}, "metadata": {"labels": {}}}))
            .await
            .unwrap(),
        stored
    );
    assert_eq!(
        lab.patch(&at("a?dryRun=All"), json!({"spec": {"replicas": 4}})).await.unwrap()["spec"]["replicas"],
        4
    );
    lab.post(&format!("{WIDGETS}?dryRun=All"), &widget("b", json!({}))).await.unwrap();
    lab.delete(&at("a"), json!({"dryRun": ["All"]})).await.unwrap();
    lab.delete(&format!("{WIDGETS}?dryRun=All"), json!({"propagationPolicy": "Foreground"}))
        .await
        .unwrap();
    assert_eq!(lab.get(WIDGETS).await.unwrap(), before);
}

#[tokio::test]
async fn of_many_writers_with_one_version_exactly_one_wins() {
    let lab = Lab::new().await;
    let (stored, path) = (lab.add("a", json!({})).await, at("a"));
    let attempt = |index: u8| json!({"metadata": {"resourceVersion": version(&stored)}, "spec": {"note": index.to_string()}});
    let outcomes = join_all((0..50).map(|index| lab.patch(&path, attempt(index)))).await;
    let (won, lost): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
    assert_eq!(won, [lab.get(&path).await]);
    lost.into_iter()
        .for_each(|outcome| assert_refused(outcome, 409, "the object has been modified"));
}

#[tokio::test]
async fn patches_without_a_version_all_take_effect() {
    let lab = Lab::new().await;
    lab.add("a", json!({})).await;
    let path = at("a");
    join_all(
        (0..50).map(|index| lab.patch(&path, json!({"spec": {"sizes": {index.to_string(): 1}}}))),
    )
    .await;
    assert_eq!(lab.get(&path).await.unwrap()["spec"]["sizes"].as_object().unwrap().len(), 50);
}

#[tokio::test]
async fn a_write_meant_for_a_deleted_object_does_not_reach_its_successor() {
    let lab = Lab::new().await;
    let first = lab.add("a", json!({})).await;
    let uid = &first["metadata"]["uid"];
    lab.delete(
        &at("a"),
        json!({"preconditions": {"uid": uid, "resourceVersion": version(&first)}}),
    )
    .await
    .unwrap();
    assert_refused(lab.put(&at("a"), &first).await, 404, "not found");
    let second = lab.add("a", json!({})).await;
    assert_refused(lab.put(&at("a"), &first).await, 409, "UID");
    assert_refused(
        lab.put(&at("a"), &widget("a", json!({}))).await,
        422,
        "must be specified for an update",
    );
    assert_refused(
        lab.patch(&at("a"), json!({"metadata": {"uid": uid}})).await,
        422,
        "field is immutable",
    );
    assert_refused(lab.delete(&at("a"), json!({"preconditions": {"uid": uid}})).await, 409, "UID");
    let stale = json!({"preconditions": {"resourceVersion": version(&first)}});
    assert_refused(lab.delete(&at("a"), stale).await, 409, "ResourceVersion");
    assert_eq!(lab.get(&at("a")).await.unwrap(), second);
}

#[tokio::test]
async fn a_json_patch_applies_whole_or_not_at_all() {
    let lab = Lab::new().await;
    let stored = lab.add("a", json!({})).await;
    let attempt = async |replicas: u8| {
        let patch = json!([
            {"op": "test", "path": "/metadata/finalizers", "value": null},
            {"op": "replace", "path": "/spec/note", "value": "new"},
            {"op": "test", "path": "/spec/replicas", "value": replicas},
        ]);
        lab.send("PATCH", &at("a"), "application/json-patch+json", patch.to_string()).await
    };
    assert_refused(attempt(2).await, 422, "operation 2");
    assert_eq!(lab.get(&at("a")).await.unwrap(), stored);
    assert_eq!(attempt(1).await.unwrap()["spec"]["note"], "new");
}

#[tokio::test]
async fn a_secret_holds_one_mebibyte_and_can_be_frozen() {
    let lab = Lab::new().await;
    let secret = |size| json!({"metadata": {"name": "s"}, "immutable": true, "stringData": {"key": "x".repeat(size)}});
    assert_refused(
        lab.post(SECRETS, &secret((1 << 20) + 1)).await,
        422,
        "may not be more than 1048576 bytes",
    );
    lab.post(SECRETS, &secret(1 << 20)).await.unwrap();
    assert_refused(
        lab.put(&format!("{SECRETS}/s"), &secret(1)).await,
        422,
        "data: Forbidden: field is immutable",
    );
}

#[tokio::test]
async fn a_lease_is_made_by_put_and_then_needs_its_version() {
    let lab = Lab::new().await;
    let path = "/apis/coordination.k8s.io/v1/namespaces/default/leases/leader";
    let lease = json!({"metadata": {"name": "leader"}, "spec": {"renewTime": "2026-01-01T02:00:00.000001+02:00"}});
    assert_eq!(
        lab.put(path, &lease).await.unwrap()["spec"]["renewTime"],
        "2026-01-01T00:00:00.000001Z"
    );
    assert_refused(lab.put(path, &lease).await, 422, "must be specified for an update");
    assert_refused(
        lab.patch(path, json!({"spec": {"renewTime": "2026-01-01T00:00:00Z"}})).await,
        422,
        "six decimals",
    );
}

#[tokio::test]
async fn objects_outlive_changes_to_their_definition() {
    let lab = Lab::new().await;
    lab.post(WIDGETS, &widget("a", json!({"replicas": 9}))).await.unwrap();
    let folder = lab.close();
    let open =
        async |definitions| Api(Store::open(&folder.path().join("db"), definitions).await.unwrap());

    let without = open(vec![]).await;
    assert_refused(without.get(WIDGETS).await, 404, "could not find the requested resource");
    assert_eq!(
        names(
            &without.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").await.unwrap()
        ),
        ""
    );
    drop(without);

    let mut stricter = definition();
    let fields = &mut stricter["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        ["properties"];
    fields["replicas"]["maximum"] = 3.into();
    fields["colour"]["default"] = "red".into();
    let api = open(vec![stricter]).await;
    let labelled = api.patch(&at("a"), json!({"metadata": {"labels": {"a": "b"}}})).await.unwrap();
    assert_eq!(
        (&labelled["spec"], &labelled["metadata"]["generation"]),
        (&json!({"colour": "red", "replicas": 9}), &json!(1))
    );
    assert_refused(
        api.patch(&at("a"), json!({"spec": {"replicas": 8}})).await,
        422,
        "less than or equal to 3",
    );
}
