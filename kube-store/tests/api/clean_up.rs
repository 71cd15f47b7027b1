//! Finalizers, owners, namespaces and old Events.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::lab::{Lab, WIDGETS, assert_refused, at, names, widget};

fn reference(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true})
}

fn release() -> Value {
    json!({"metadata": {"finalizers": null}})
}

/// `owner` owns `child`, which owns `held`, which has a finalizer. `shared` belongs to `owner` and to `other`.
async fn family() -> Lab {
    let lab = Lab::new().await;
    let (owner, other) = (lab.add("owner", json!({})).await, lab.add("other", json!({})).await);
    let child = lab.add("child", json!({"ownerReferences": [reference(&owner)]})).await;
    lab.add("held", json!({"ownerReferences": [reference(&child)], "finalizers": ["a.test/hold"]}))
        .await;
    lab.add("shared", json!({"ownerReferences": [reference(&owner), reference(&other)]})).await;
    lab
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

#[tokio::test]
async fn a_finalizer_holds_an_object_until_it_is_removed() {
    let lab = Lab::new().await;
    lab.add("a", json!({"finalizers": ["a.test/hold"]})).await;
    let marked = lab.delete(&at("a"), json!({})).await.unwrap();
    assert!(is_deleting(&marked) && marked["metadata"]["generation"] == 2, "{marked}");
    assert_eq!(lab.delete(&at("a"), json!({})).await.unwrap(), marked);
    assert_eq!(
        lab.patch(&at("a"), json!({"metadata": {"deletionTimestamp": null}})).await.unwrap(),
        marked
    );
    assert_refused(
        lab.patch(&at("a"), json!({"metadata": {"finalizers": ["a.test/new"]}})).await,
        422,
        "no new finalizers",
    );
    assert_refused(
        lab.post(WIDGETS, &widget("a", json!({}))).await,
        409,
        "object is being deleted",
    );
    lab.patch(&at("a"), release()).await.unwrap();
    assert_refused(lab.get(&at("a")).await, 404, "not found");
}

#[tokio::test]
async fn dependents_follow_their_last_owner() {
    let lab = family().await;
    lab.delete(&at("owner"), json!({})).await.unwrap();
    lab.until(&at("held"), is_deleting).await;
    lab.until(&at("shared"), |shared| shared["metadata"]["ownerReferences"][0]["name"] == "other")
        .await;
    assert_eq!(names(&lab.get(WIDGETS).await.unwrap()), "held other shared");
}

#[tokio::test]
async fn foreground_deletion_removes_the_owner_last() {
    let lab = family().await;
    lab.delete(&at("owner"), json!({"propagationPolicy": "Foreground"})).await.unwrap();
    lab.until(&at("held"), is_deleting).await;
    assert_eq!(names(&lab.get(WIDGETS).await.unwrap()), "child held other owner shared");
    lab.patch(&at("held"), release()).await.unwrap();
    lab.until(WIDGETS, |list| names(list) == "other shared").await;
}

#[tokio::test]
async fn orphans_stay_and_forget_their_owner() {
    let lab = family().await;
    let mut misnamed = reference(&lab.get(&at("owner")).await.unwrap());
    misnamed["kind"] = "Unserved".into();
    lab.add("stray", json!({"ownerReferences": [misnamed]})).await;
    lab.delete(&at("owner"), json!({"propagationPolicy": "Orphan"})).await.unwrap();
    lab.until(WIDGETS, |list| names(list) == "child held other shared stray").await;
    assert_eq!(lab.get(&at("child")).await.unwrap()["metadata"].get("ownerReferences"), None);
}

#[tokio::test]
async fn a_namesake_is_not_the_owner() {
    let lab = Lab::new().await;
    let first = lab.add("owner", json!({})).await;
    lab.delete(&at("owner"), json!({})).await.unwrap();
    lab.add("owner", json!({})).await;
    lab.add("late", json!({"ownerReferences": [reference(&first)]})).await;
    lab.until(WIDGETS, |list| names(list) == "owner").await;
}

#[tokio::test]
async fn objects_that_own_each_other_can_be_deleted() {
    let lab = Lab::new().await;
    let a = lab.add("a", json!({})).await;
    let b = lab.add("b", json!({"ownerReferences": [reference(&a)]})).await;
    lab.patch(&at("a"), json!({"metadata": {"ownerReferences": [reference(&b)]}})).await.unwrap();
    lab.delete(&at("a"), json!({"propagationPolicy": "Foreground"})).await.unwrap();
    lab.until(WIDGETS, |list| names(list).is_empty()).await;
}

#[tokio::test]
async fn a_namespace_goes_once_it_is_empty_even_across_a_restart() {
    let lab = Lab::new().await;
    let (namespace, inside) = ("/api/v1/namespaces/lab", WIDGETS.replace("default", "lab"));
    lab.post("/api/v1/namespaces", &json!({"metadata": {"name": "lab"}})).await.unwrap();
    let objects: Vec<_> = (0..300).map(|index| widget(&format!("w{index}"), json!({}))).collect();
    join_all(objects.iter().map(|object| lab.post(&inside, object))).await;
    lab.patch(&format!("{inside}/w7"), json!({"metadata": {"finalizers": ["a.test/hold"]}}))
        .await
        .unwrap();
    lab.add("elsewhere", json!({})).await;

    lab.delete(namespace, json!({})).await.unwrap();
    let lab = lab.restart("").await;
    lab.until(&inside, |list| names(list) == "w7").await;
    assert_eq!(lab.get(namespace).await.unwrap()["status"]["phase"], "Terminating");
    assert_refused(lab.post(&inside, &objects[0]).await, 403, "being terminated");
    lab.patch(&format!("{inside}/w7"), release()).await.unwrap();
    lab.until(namespace, |answer| answer["code"] == 404).await;
    assert_eq!(names(&lab.get("/apis/example.test/v1/widgets").await.unwrap()), "elsewhere");
    assert_refused(
        lab.delete("/api/v1/namespaces/default", json!({})).await,
        403,
        "may not be deleted",
    );
}

#[tokio::test]
async fn events_go_an_hour_after_their_last_change() {
    let events = "/api/v1/namespaces/default/events";
    let lab = Lab::new().await;
    lab.add("a", json!({})).await;
    for name in ["old", "repeated"] {
        lab.post(events, &json!({"metadata": {"name": name}})).await.unwrap();
    }
    let lab = lab.restart_after(2000).await;
    lab.patch(&format!("{events}/repeated"), json!({"count": 2})).await.unwrap();
    let lab = lab.restart_after(2000).await;
    lab.until(events, |list| names(list) == "repeated").await;
    assert_eq!(names(&lab.get(WIDGETS).await.unwrap()), "a");
}
