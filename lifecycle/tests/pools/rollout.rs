//! Rollouts, one story at a time.

use kube::ResourceExt;
use muster_assisted_api::resources::RolloutState::*;
use serde_json::json;

use crate::world::{World, assert_has, from};

#[test]
fn editing_a_pool_erases_nothing_and_a_rollout_keeps_each_host_and_machine() {
    let mut world = World::with_workers(3, 3);
    let machines = Vec::from_iter(world.machines.iter().map(ResourceExt::name_any));
    (world.pool("p").spec.install_profile_ref.name, world.image) = ("next".into(), "new".into());
    world.run(2);
    assert_eq!(
        (world.writes(), world.pool("p").status.as_ref().unwrap().updated_replicas),
        (vec![1; 3], Some(0))
    );
    world.roll_out("p", "next", json!({}));
    world.run(5);
    assert_eq!(
        (world.rollout("p").0, world.writes(), world.running("p")),
        (Completed, vec![2; 3], vec![0, 1, 2])
    );
    assert_eq!(Vec::from_iter(world.machines.iter().map(ResourceExt::name_any)), machines);
    assert_eq!(world.pool("p").rollout().unwrap().previous_profile.as_deref(), Some("os"));

    world.image = "newer".into();
    world.run(2);
    assert_eq!(world.writes(), [2; 3], "a request is for one rollout");
    world.pool("p").spec.management = Some(from(json!({"upgradeType": "InPlace"})));
    world.run(5);
    assert_eq!((world.rollout("p").0, world.writes()), (Completed, vec![3; 3]));
}

#[test]
fn no_node_is_drained_while_the_next_image_is_being_fetched() {
    let mut world = World::with_workers(3, 3);
    world.roll_out("p", "next", json!({}));
    world.is_fetching = true;
    for _ in 0..20 {
        world.settle_in(1);
        assert!(world.clusters[0].nodes.iter().all(|node| !node.is_cordoned));
    }
    world.is_fetching = false;
    world.run(5);
    assert_eq!((world.rollout("p").0, world.writes()), (Completed, vec![2; 3]));
}

#[test]
fn a_bad_image_stops_at_its_budget_and_a_rollback_mends_those_hosts() {
    let mut world = World::with_workers(5, 5);
    world.give_bmcs();
    world.roll_out("p", "bad", json!({"maxUnavailable": 2}));
    world.run(45);
    assert_eq!(
        world.rollout("p"),
        (Stopped, "h0: its new system did not call back within 30m".into())
    );
    assert_eq!(world.writes(), [2, 2, 1, 1, 1]);
    world.roll_out("p", "os", json!({}));
    world.run(3);
    assert_eq!(
        (world.rollout("p").0, world.writes(), world.running("p").len()),
        (Completed, vec![3, 3, 1, 1, 1], 5)
    );
}

#[test]
fn a_drain_that_a_budget_refuses_or_a_return_that_fails_leaves_the_node_in_service() {
    for is_stubborn in [false, true] {
        let mut world = World::with_workers(2, 2);
        world.add_pod("web", json!({"nodeName": "h0"}));
        (world.clusters[0].holds_pods, world.hosts[0].is_stubborn) = (!is_stubborn, is_stubborn);
        world.roll_out("p", "next", json!({}));
        world.run(12);
        let (state, why) = world.rollout("p");
        assert_has(
            &why,
            if is_stubborn { "booted its old system" } else { "still has 1 pods, such as /web" },
        );
        assert_eq!((state, world.writes(), world.running("p")), (Stopped, vec![1, 1], vec![0, 1]));
        assert!(world.clusters[0].nodes.iter().all(|node| !node.is_cordoned));
    }
}

#[test]
fn a_host_with_no_way_back_is_not_drained_and_one_in_maintenance_is_left_alone() {
    let mut world = World::with_workers(3, 3);
    world.add_pod("web", json!({"nodeName": "h1"}));
    world.maintain(1, true);
    world.roll_out("p", "next", json!({}));
    world.run(2);
    assert_has(&world.rollout("p").1, "no more hosts may be out of service than these: h1");
    assert!(
        world.clusters[0].pods.is_empty()
            && world.machines.iter().any(|it| it.status.as_ref().unwrap().is_drained)
    );
    world.roll_out("p", "next", json!({"maxUnavailable": 2}));
    world.run(3);
    assert_eq!((world.rollout("p").0, world.writes()), (Completed, vec![2, 1, 2]));

    world.has_residents = false;
    world.maintain(1, false);
    world.roll_out("p", "next", json!({}));
    world.run(1);
    assert_has(
        &world.rollout("p").1,
        "1 cannot be reimaged; h1: it has no BMC that Muster can use, and no resident",
    );
    assert!(world.clusters[0].nodes.iter().all(|node| !node.is_cordoned));
}

#[test]
fn a_pause_a_cancel_a_changed_image_and_a_restore_each_take_no_more_hosts() {
    for ending in 0..4 {
        let mut world = World::with_workers(3, 3);
        world.roll_out("p", "next", json!({}));
        while world.hosts[0].writes == 1 {
            world.settle_in(1);
        }
        match ending {
            0 => world.pool("p").spec.paused_until = Some("1970-01-01T00:10:00Z".into()),
            1 => world.pool("p").spec.rollout = None,
            2 => world.image = "other".into(),
            _ => world.pool("p").status = muster_lifecycle::pools::restore(world.pool("p")),
        }
        world.run(5);
        let expected = [Paused, Cancelled, Stopped, Stopped][ending];
        assert_eq!(
            (world.rollout("p").0, world.writes(), world.running("p").len()),
            (expected, vec![2, 1, 1], 3)
        );
        world.run(8);
        assert_eq!(world.writes() == [2; 3], ending == 0);
    }
}

#[test]
fn a_failure_domain_is_finished_before_the_next() {
    let mut world = World::with_workers(4, 4);
    for (host, zone) in world.hosts.iter_mut().zip(["b", "a", "b", "a"]) {
        host.agent.labels_mut().insert("topology.kubernetes.io/zone".into(), zone.into());
    }
    world.roll_out("p", "next", json!({"maxUnavailable": 3}));
    while world.writes() == [1; 4] {
        world.settle_in(1);
    }
    assert_eq!(world.writes(), [1, 2, 1, 2]);
    assert!([0, 2].iter().all(|index| world.hosts[*index].runs_system()));
}

#[test]
fn one_spare_rolls_a_pool_that_never_has_fewer_nodes_in_service() {
    let mut world = World::with_workers(4, 3);
    world.roll_out("p", "next", json!({"useSpares": true}));
    for _ in 0..120 {
        world.settle_in(1);
        let serving =
            world.clusters[0].nodes.iter().filter(|node| node.is_ready && !node.is_cordoned);
        assert!(serving.count() >= 3, "{:?}", world.rollout("p"));
    }
    assert_eq!(
        (world.rollout("p").0, world.running("p").len(), world.machines.len()),
        (Completed, 3, 3)
    );
    assert_eq!(world.pool("p").status.as_ref().unwrap().updated_replicas, Some(3));
}

#[test]
fn three_servers_roll_singly_and_a_lone_one_needs_a_spare() {
    for (servers, uses_spares, expected) in
        [(3, false, Completed), (1, false, Stopped), (1, true, Completed)]
    {
        let mut world = World::new(servers + 1);
        world.has_residents = true;
        world.add_pool("s", "new", json!({"role": "master", "replicas": servers}));
        world.run(2);
        world.roll_out("s", "next", json!({"maxUnavailable": 3, "useSpares": uses_spares}));
        for round in 0..150 {
            world.settle_in(1);
            world.pass(round % 2);
            assert!(world.clusters[1].has_quorum());
        }
        assert_eq!(
            (world.rollout("s").0, world.running("s").len()),
            (expected, servers),
            "{:?}",
            world.rollout("s")
        );
        assert_eq!(world.clusters[1].founders.len(), 1);
    }
}

#[test]
fn a_rollout_that_waits_for_a_host_says_why_it_cannot_take_that() {
    let mut world = World::with_workers(2, 2);
    world.roll_out("p", "next", json!({}));
    while !world.hosts[0].agent.record().unwrap().is_rebound() {
        world.settle_in(1);
    }
    world.hosts[0].agent.spec.approved = false;
    world.run(31);
    assert_eq!(world.rollout("p").0, Stopped);
    world.roll_out("p", "next", json!({}));
    world.run(1);
    assert_has(&world.rollout("p").1, "these: h0. It cannot reimage h0: the host is not approved");
}
