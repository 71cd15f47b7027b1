//! Repairs, and the health that they act on.

use muster_lifecycle::operator::{HostSummary, Standing};
use serde_json::json;

use crate::world::{World, assert_has, from};

fn repairing(count: usize, replicas: usize) -> World {
    let mut world = World::with_workers(count, replicas);
    world.give_bmcs();
    world.pool("p").spec.management = Some(from(json!({"autoRepair": true})));
    world
}

fn withheld(world: &mut World) -> String {
    world.pool("p").status.clone().unwrap().withheld_repair.unwrap_or_default()
}

#[test]
fn a_dead_node_reads_unhealthy_with_its_time_and_nothing_is_done_unasked() {
    let mut world = World::with_workers(2, 2);
    world.give_bmcs();
    world.pass(60);
    world.sicken(0, 1);
    world.run(40);
    let host = HostSummary::of(&world.hosts[0].agent);
    assert_eq!(
        (host.standing, host.waits),
        (Standing::Unhealthy, vec!["its Node is not Ready since 1970-01-01T00:01:00Z".into()])
    );
    assert_eq!((world.hosts[0].boots, world.writes()), (0, vec![1, 1]));
    world.clusters[0].is_cut_off = true;
    world.run(2);
    assert_has(&HostSummary::of(&world.hosts[1].agent).findings[0].message, "API does not answer");
}

#[test]
fn a_node_is_restarted_then_reimaged_then_replaced_and_stays_off() {
    for (sickness, writes, running) in
        [(1, [1, 1, 1, 0], [0, 1, 2]), (2, [2, 1, 1, 0], [0, 1, 2]), (9, [2, 1, 1, 1], [1, 2, 3])]
    {
        let mut world = repairing(4, 3);
        world.sicken(0, sickness);
        world.run(4);
        assert_eq!(world.hosts[0].boots, 0);
        world.run(75);
        assert_eq!(
            (world.writes(), world.running("p")),
            (writes.into(), running.into()),
            "{}",
            withheld(&mut world)
        );
        assert_eq!((world.hosts[0].boots, world.hosts[0].is_on), (1, sickness < 9));
        assert!(world.clusters[0].nodes.iter().all(|node| node.out_of_service_at.is_none()));
    }
}

#[test]
fn a_resident_restarts_and_reimages_but_nothing_replaces_a_host_that_cannot_be_fenced() {
    let mut world = World::with_workers(4, 3);
    world.pool("p").spec.management = Some(from(json!({"autoRepair": true})));
    world.sicken(0, 9);
    world.run(80);
    assert_eq!((world.hosts[0].boots, world.writes()), (1, vec![2, 1, 1, 0]));
    assert_has(&withheld(&mut world), "no BMC can switch it off");
}

#[test]
fn nothing_is_repaired_behind_a_dead_switch_while_blind_in_maintenance_or_on_a_backups_word() {
    for (case, why) in [
        "3 of the cluster's 6 Nodes are not Ready",
        "API does not answer",
        "",
        "comes from a backup",
    ]
    .into_iter()
    .enumerate()
    {
        let mut world = repairing(6, 6);
        world.sicken(0, 2);
        match case {
            0 => [1, 2].into_iter().for_each(|index| world.sicken(index, 2)),
            1 => world.clusters[0].is_cut_off = true,
            2 => world.maintain(0, true),
            _ => {
                // It was reinstalled after the backup, so its resident is refused.
                world.hosts[0].disk.as_mut().unwrap().install = "later".into();
                let (now, agent) = (world.now, &mut world.hosts[0].agent);
                let request = muster_lifecycle::Request::of(agent);
                muster_lifecycle::restore(
                    &mut agent.status.as_mut().unwrap().record,
                    &request,
                    now,
                );
            }
        }
        world.run(40);
        assert_has(&withheld(&mut world), why);
        assert!(
            world.hosts.iter().all(|host| (host.boots, host.writes, host.is_on) == (0, 1, true))
        );
    }
}
