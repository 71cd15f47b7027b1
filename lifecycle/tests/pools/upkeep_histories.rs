//! Seeded histories of rollouts and repairs, with lost actions, crashes, partitions and a bad image.

use std::cell::RefCell;

use muster_assisted_api::record::{RenewalCause, RenewalStep};
use muster_lifecycle::pools::PoolsPlan;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::world::{World, from};

const HOSTS: usize = 9;
const BUDGET: usize = 2;

#[derive(Clone, Debug)]
enum Happening {
    /// The service plans. Then the hosts of the first mask work, and the actions of the second succeed.
    Round(u16, u64),
    /// The same, and the service dies before it has stored the pools' statuses.
    Crash(u64),
    RollOut(&'static str, &'static str, bool),
    Pause(&'static str, bool),
    Sicken(usize, usize),
    Maintain(usize, bool),
    CutOff(bool),
    Pass(i64),
}

fn happening() -> impl Strategy<Value = Happening> {
    let pool = || prop::sample::select(&["servers", "workers"][..]);
    let profile = prop::sample::select(&["os", "next", "next", "bad"][..]);
    prop_oneof![
        60 => any::<u16>().prop_map(|working| Happening::Round(working, u64::MAX)),
        20 => any::<(u16, u64)>().prop_map(|(working, succeeding)| Happening::Round(working, succeeding)),
        8 => any::<u64>().prop_map(Happening::Crash),
        3 => (pool(), profile, prop::bool::weighted(0.3)).prop_map(|(pool, profile, spares)| Happening::RollOut(pool, profile, spares)),
        1 => (pool(), prop::bool::weighted(0.3)).prop_map(|(pool, is_paused)| Happening::Pause(pool, is_paused)),
        1 => (3..HOSTS, 1..4_usize).prop_map(|(host, sickness)| Happening::Sicken(host, sickness)),
        1 => (0..HOSTS, prop::bool::weighted(0.3)).prop_map(|(host, is_on)| Happening::Maintain(host, is_on)),
        2 => prop::bool::weighted(0.2).prop_map(Happening::CutOff),
        14 => (1..400_i64).prop_map(Happening::Pass),
    ]
}

fn play(world: &mut World, happening: Happening) {
    let mut round = |working: u16, succeeding, change: fn(&mut PoolsPlan)| {
        let mut plan = world.plan(1);
        change(&mut plan);
        for host in (0..HOSTS).filter(|host| working >> host & 1 == 1) {
            world.work(host, true);
            world.serve(host);
        }
        world.carry_out(1, plan, succeeding);
    };
    match happening {
        Happening::Round(working, succeeding) => round(working, succeeding, |_| {}),
        Happening::Crash(succeeding) => round(0, succeeding, |plan| plan.pools.clear()),
        Happening::RollOut(pool, profile, spares) => {
            world.roll_out(pool, profile, json!({"maxUnavailable": BUDGET, "useSpares": spares}))
        }
        Happening::Pause(pool, is_paused) => {
            world.pool(pool).spec.paused_until = Some(is_paused.to_string())
        }
        // The histories break no server, so that a lost quorum can only be Muster's doing.
        Happening::Sicken(host, _)
            if world.hosts[host].agent.binding().is_none_or(|it| it.role == "master") => {}
        Happening::Sicken(host, sickness) => world.sicken(host, sickness),
        Happening::Maintain(host, is_on) => world.maintain(host, is_on),
        Happening::CutOff(is_cut_off) => world.clusters[1].is_cut_off = is_cut_off,
        Happening::Pass(seconds) => world.pass(seconds),
    }
}

/// The hosts of `pool` that serve, and that Muster is not about to take.
fn serving(world: &World, pool: &str) -> Vec<usize> {
    let serves = |index: &usize| {
        let record = world.hosts[*index].agent.record().unwrap();
        let is_free = record.binding.as_ref().is_some_and(|it| {
            it.pool == pool
                && it.renewal.as_ref().is_none_or(|it| it.step == RenewalStep::Installing)
                && it.leaving.is_none()
        });
        let name = format!("h{index}");
        is_free
            && record.maintenance.is_none()
            && world.clusters[1].nodes.iter().any(|node| node.name == name && node.is_ready)
    };
    (0..HOSTS).filter(serves).collect()
}

/// The world itself fails when a disk is written with no Authorisation or under a Node, when a Node is marked out of
/// service while its host is on, and when the removal of a member loses the quorum.
#[test]
fn no_history_exceeds_the_budget_loses_quorum_or_spreads_a_bad_image() {
    let config = Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let reached = RefCell::new([0; 4]);
    let histories = (any::<bool>(), prop::collection::vec(happening(), 200..350));
    let outcome = TestRunner::new(config).run(&histories, |(has_bmcs, history)| {
        let mut world = World::new(HOSTS);
        world.has_residents = true;
        let management = json!({"autoRepair": true, "nodeStartupTimeout": "15m"});
        world.add_pool("servers", "new", json!({"role": "master", "replicas": 3}));
        world.add_pool("workers", "new", json!({"replicas": 5}));
        world.settle();
        world.pool("workers").spec.management = Some(from(management));
        if has_bmcs {
            world.give_bmcs();
        }
        // A Machine that has lost its host gets the pool's present image, with or without a rollout.
        let mut successors = Vec::new();
        let staying = |world: &World| {
            let bindings = world.hosts.iter().filter_map(|host| host.agent.binding());
            Vec::from_iter(
                bindings
                    .filter(|it| it.pool == "workers" && it.leaving.is_none())
                    .map(|it| it.machine.clone()),
            )
        };
        for happening in history {
            let machines = staying(&world);
            let (before, was_blind) = (serving(&world, "workers"), world.clusters[1].is_cut_off);
            let renewals = |world: &World| {
                Vec::from_iter(
                    world.hosts.iter().map(|it| it.agent.record().unwrap().renewal().cloned()),
                )
            };
            let earlier = renewals(&world);
            play(&mut world, happening);
            let new = staying(&world).into_iter().filter(|it| !machines.contains(it));
            successors.extend(new.take(5_usize.saturating_sub(machines.len())));
            prop_assert!(world.clusters[1].has_quorum(), "the quorum is lost");
            let (now, mut servers) = (renewals(&world), 0);
            for (index, renewal) in
                now.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?)))
            {
                let is_server = world.hosts[index].agent.binding().unwrap().role == "master";
                servers += usize::from(
                    is_server
                        && renewal.step == RenewalStep::Recalling
                        && world.hosts[index].disk.as_ref().unwrap().image != "bad",
                );
                if earlier[index].is_none() {
                    prop_assert!(!was_blind, "a host is taken unseen");
                    let is_rollout = renewal.cause == RenewalCause::Rollout;
                    prop_assert!(
                        is_rollout || !before.contains(&index),
                        "a healthy host is repaired"
                    );
                    let left = serving(&world, "workers").len();
                    prop_assert!(
                        !before.contains(&index) || left + BUDGET >= 5,
                        "only {left} workers serve"
                    );
                    reached.borrow_mut()[if is_rollout { usize::from(is_server) } else { 2 }] += 1;
                }
            }
            prop_assert!(servers <= 1, "two servers are recalled at once");
            let bad = world.hosts.iter().filter_map(|host| {
                Some(&host.disk.as_ref().filter(|it| it.image == "bad")?.binding)
            });
            let by_rollout = bad.filter(|it| it.pool == "workers" && it.last_repair.is_none());
            let number = world.pools[1].rollout().map(|it| it.number);
            let spoilt = by_rollout
                .filter(|it| {
                    it.rollout == number
                        && (it.kept_hostname.is_some() || !successors.contains(&it.machine))
                })
                .count();
            prop_assert!(spoilt <= BUDGET, "a bad image has cost {spoilt} hosts");
            reached.borrow_mut()[3] += usize::from(spoilt == BUDGET);
        }
        Ok(())
    });
    outcome.unwrap();
    let reached = reached.take();
    assert!(reached.iter().all(|count| *count >= 20), "the histories are too tame: {reached:?}");
}
