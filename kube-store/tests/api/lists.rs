//! Selectors, pages and forms.

use futures::future::join_all;
use serde_json::json;

use crate::lab::{Lab, WIDGETS, assert_refused, at, names, version, widget};

#[tokio::test]
async fn selectors_choose_by_label_and_field() {
    let lab = Lab::new().await;
    lab.add("a", json!({"labels": {"n": "1", "x.test/in": ""}})).await;
    lab.add("b", json!({"labels": {"n": "2"}})).await;
    lab.post(WIDGETS, &widget("c", json!({"colour": "red"}))).await.unwrap();
    let cases = [
        ("labelSelector=n", "a b"),
        ("labelSelector=!n", "c"),
        ("labelSelector=n==1", "a"),
        ("labelSelector=n!=1", "b c"),
        ("labelSelector=n in (1, 2),x.test/in=", "a"),
        ("labelSelector=n notin (1),n", "b"),
        ("labelSelector=n>1", "b"),
        ("fieldSelector=metadata.name=b", "b"),
        ("fieldSelector=metadata.name!=b,metadata.namespace==default", "a c"),
        ("fieldSelector=spec.colour=red", "c"),
        ("fieldSelector=spec.colour=&labelSelector=n=2", "b"),
    ];
    for (query, wanted) in cases {
        assert_eq!(
            names(&lab.get(&format!("{WIDGETS}?{query}")).await.unwrap()),
            wanted,
            "{query}"
        );
    }
    assert_eq!(
        names(&lab.delete(&format!("{WIDGETS}?labelSelector=n"), json!({})).await.unwrap()),
        "a b"
    );
    assert_eq!(names(&lab.get(WIDGETS).await.unwrap()), "c");
}

#[tokio::test]
async fn pages_show_one_moment_until_it_is_pruned() {
    let lab = Lab::new().await;
    for name in ["a", "b", "c", "e"] {
        lab.add(name, json!({})).await;
    }
    let first = lab.get(&format!("{WIDGETS}?limit=2")).await.unwrap();
    assert_eq!(
        (names(&first).as_str(), &first["metadata"]["remainingItemCount"]),
        ("a b", &json!(2))
    );
    lab.delete(&at("c"), json!({})).await.unwrap();
    lab.add("d", json!({})).await;
    lab.patch(&at("e"), json!({"spec": {"replicas": 2}})).await.unwrap();

    let next =
        format!("{WIDGETS}?limit=2&continue={}", first["metadata"]["continue"].as_str().unwrap());
    let second = lab.get(&next).await.unwrap();
    assert_eq!(
        (names(&second).as_str(), &second["items"][1]["spec"]["replicas"]),
        ("c e", &json!(1))
    );
    assert_eq!(second["metadata"], json!({"resourceVersion": version(&first)}));
    let exact = format!("{WIDGETS}?resourceVersionMatch=Exact&resourceVersion={}", version(&first));
    assert_eq!(names(&lab.get(&exact).await.unwrap()), "a b c e");

    let lab = lab.restart_after(301).await;
    assert_refused(lab.get(&next).await, 410, "too old resource version");
    assert_eq!(names(&lab.get(WIDGETS).await.unwrap()), "a b d e");
}

#[tokio::test]
async fn a_continue_token_does_not_lead_out_of_the_namespace() {
    let lab = Lab::new().await;
    lab.post("/api/v1/namespaces", &json!({"metadata": {"name": "another"}})).await.unwrap();
    for name in ["a", "b"] {
        lab.post(&WIDGETS.replace("default", "another"), &widget(name, json!({}))).await.unwrap();
    }
    lab.add("c", json!({})).await;
    let page = lab.get("/apis/example.test/v1/widgets?limit=1").await.unwrap();
    let rest = format!("?continue={}", page["metadata"]["continue"].as_str().unwrap());
    assert_eq!(
        names(&lab.get(&format!("/apis/example.test/v1/widgets{rest}")).await.unwrap()),
        "b c"
    );
    assert_eq!(names(&lab.get(&format!("{WIDGETS}{rest}")).await.unwrap()), "c");
}

#[tokio::test]
async fn lists_and_watches_larger_than_one_piece_are_complete() {
    let lab = Lab::new().await;
    let mut live =
        lab.watch(&format!("resourceVersion={}", version(&lab.get(WIDGETS).await.unwrap()))).await;
    let all: Vec<_> = (10..50).map(|index| format!("w{index}")).collect();
    let objects: Vec<_> =
        all.iter().map(|name| widget(name, json!({"note": "x".repeat(20_000)}))).collect();
    join_all(objects.iter().map(|object| lab.post(WIDGETS, object))).await;
    assert_eq!(names(&lab.get(WIDGETS).await.unwrap()), all.join(" "));
    assert_eq!(names(&lab.get(&format!("{WIDGETS}?limit=30")).await.unwrap()), all[..30].join(" "));
    let (mut initial, mut replayed) = (lab.watch("").await, Vec::new());
    for name in &all {
        assert_eq!(initial.brief().await, format!("ADDED {name}"));
        replayed.push(live.brief().await.replace("ADDED ", ""));
    }
    replayed.sort();
    assert_eq!(replayed, all);
}

#[tokio::test]
async fn metadata_alone_can_be_asked_for() {
    let lab = Lab::new().await;
    let stored = lab.add("a", json!({})).await;
    let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    let wanted = json!([{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": stored["metadata"]}]);
    assert_eq!(lab.send("GET", WIDGETS, accept, ()).await.unwrap()["items"], wanted);
}

#[tokio::test]
async fn older_clients_discover_kinds_group_by_group() {
    let lab = Lab::new().await;
    let groups = lab.get("/apis").await.unwrap();
    assert_eq!(groups["groups"][2]["preferredVersion"]["groupVersion"], "example.test/v1");
    let list = lab.get("/apis/example.test/v1").await.unwrap();
    let found: Vec<_> = list["resources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| [&entry["name"], &entry["kind"]])
        .collect();
    assert_eq!(
        found,
        [["widgets", "Widget"], ["widgets/status", "Widget"], ["widgets/scale", "Scale"]]
    );
}
