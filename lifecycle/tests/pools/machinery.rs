//! The hosts' BMCs and residents, and what the tests of rollouts and repairs ask of the world.

use muster_assisted_api::resident::{Order, SystemReport};
use muster_assisted_api::resources::{RolloutState, RolloutStatus};
use muster_lifecycle::bare_metal::{self, Action, Situation};
use muster_lifecycle::{Event, resident_order};
use serde_json::{Value, json};

use crate::world::{Host, World, from};

impl Host {
    pub fn runs_system(&self) -> bool {
        self.is_on
            && !self.runs_iso
            && self.disk.as_ref().is_some_and(|system| system.image != "bad")
    }
}

impl World {
    /// `count` hosts with residents, of which the pool `p` of the existing cluster has `replicas`.
    pub fn with_workers(count: usize, replicas: usize) -> Self {
        let mut this = Self::new(count);
        this.has_residents = true;
        this.add_pool("p", "old", json!({"replicas": replicas}));
        this.settle();
        this
    }

    pub fn give_bmcs(&mut self) {
        for index in 0..self.hosts.len() {
            let metadata =
                json!({"name": "b", "labels": {"infraenvs.agent-install.openshift.io": "lab"}});
            let (spec, status) = (
                json!({"online": true, "bmc": {"address": "a", "credentialsName": "c"}}),
                json!({"operationalStatus": "OK"}),
            );
            self.hosts[index].bmc =
                Some(from(json!({"metadata": metadata, "spec": spec, "status": status})));
            self.serve(index);
        }
    }

    /// Stops the machine, which its cluster notices only when time passes.
    fn halt(&mut self, index: usize) {
        if self.hosts[index].runs_system() && self.hosts[index].sickness == 0 {
            self.unnoticed.insert(format!("h{index}"));
        }
        self.power(index, false);
    }

    pub fn boot_disk(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        (host.runs_iso, host.boots, host.sickness) =
            (false, host.boots + 1, if host.sickness == 1 { 0 } else { host.sickness });
        self.power(index, true);
    }

    /// The host's BMC and its resident each do the next thing that they have to.
    pub fn serve(&mut self, index: usize) {
        self.serve_bmc(index);
        let host = &self.hosts[index];
        let Some(system) = host.disk.as_ref().filter(|_| self.has_residents && host.runs_system())
        else {
            return;
        };
        let (token_hash, boot_id) =
            (system.install.clone(), format!("{} {}", system.install, host.boots));
        let report = SystemReport { boot_id: boot_id.clone(), ..SystemReport::default() }.into();
        if !self.send(index, Event::Resident { token_hash, report }) {
            return;
        }
        match resident_order(self.hosts[index].agent.record().unwrap(), &boot_id) {
            Some(Order::ReturnToDiscovery) if !self.hosts[index].is_stubborn => {
                self.halt(index);
                self.boot_iso(index);
            }
            Some(_) => self.boot_disk(index),
            None => {}
        }
    }

    fn serve_bmc(&mut self, index: usize) {
        let (now, host) = (self.now, &self.hosts[index]);
        let Some(mut bmc) = host.bmc.clone() else { return };
        let mut status = bmc.status.clone().unwrap();
        let (history, agent) = (&status.history, Ok(Some(&host.agent)));
        let situation = Situation {
            host: &bmc,
            history,
            is_on: host.is_on,
            agent,
            passed_over: None,
            way: bare_metal::Way::VirtualMedia,
            has_iso: true,
            now,
        };
        match bare_metal::plan(&situation).action {
            Some(Action::BootIso | Action::RestartIntoIso) => {
                (status.history.iso_boot_time, status.history.ejected_for) = (Some(now), None);
                self.halt(index);
                self.boot_iso(index);
            }
            Some(Action::Eject(id)) => {
                (status.history.iso_boot_time, status.history.ejected_for) = (None, Some(id))
            }
            Some(Action::Fence(since)) => {
                status.history.fenced_for = Some(since);
                self.halt(index);
            }
            Some(Action::PowerOff { .. }) => self.halt(index),
            Some(Action::PowerOn | Action::RestartIntoDisk(_)) => self.boot_disk(index),
            other => assert_eq!(other, None),
        }
        status.powered_on = self.hosts[index].is_on;
        bmc.status = Some(status);
        self.hosts[index].bmc = Some(bmc);
        self.send(index, Event::Tick);
    }

    pub fn roll_out(&mut self, pool: &str, profile: &str, mut request: Value) {
        let pool = self.pool(pool);
        request["id"] = format!("{}", pool.rollout().map_or(0, |it| it.number)).into();
        (pool.spec.install_profile_ref.name, pool.spec.rollout) =
            (profile.into(), Some(from(request)));
    }

    pub fn rollout(&mut self, pool: &str) -> (RolloutState, String) {
        let RolloutStatus { state, message, .. } = self.pool(pool).rollout().unwrap().clone();
        (state, message)
    }

    /// Lets that many minutes pass, in steps of one.
    pub fn run(&mut self, minutes: usize) {
        for _ in 0..minutes {
            self.settle_in(6);
            self.pass(60);
        }
        self.settle();
    }

    pub fn sicken(&mut self, index: usize, sickness: usize) {
        self.hosts[index].sickness = sickness;
        self.power(index, self.hosts[index].is_on);
    }

    pub fn writes(&self) -> Vec<usize> {
        self.hosts.iter().map(|host| host.writes).collect()
    }

    pub fn maintain(&mut self, index: usize, is_on: bool) {
        self.hosts[index].agent.spec.maintenance = is_on.then(|| "a fan".into());
        self.send(index, Event::Tick);
    }
}
