//! Growing for pods that have no place, and shrinking for Nodes that have no work.

use jiff::Timestamp;

use super::fit::Choice;
use super::observed::{Pod, Size};
use super::roster::{Member, Roster};
use super::terms::node_labels;
use muster_assisted_api::resources::{Autoscaling, NodePool};
use muster_assisted_api::rest::Stage;

/// How long the scheduler gets to notice a new Node.
const SETTLING_SECONDS: i64 = 15;

/// The size that the pool should have. It takes the pods that it answers for out of `homeless`.
pub(super) fn replicas<'a>(
    roster: &Roster<'a>,
    pool: &NodePool,
    bounds: &Autoscaling,
    choice: &Choice<'_>,
    homeless: &mut Vec<&'a Pod>,
) -> i32 {
    let (now, present) = (roster.situation.now, pool.spec.replicas);
    let is_older = |time: Option<Timestamp>, seconds| {
        time.is_none_or(|time| now.duration_since(time).as_secs() >= seconds)
    };
    let last_change = pool.status.as_ref().and_then(|status| status.last_scale_time);
    let (staying, vacant) = (roster.staying(pool), roster.vacant(pool).len());

    let mut labels = node_labels(pool, None);
    let next = choice.next().map(|index| choice.fitting[index].agent);
    let architecture = next
        .or(roster.members_of(pool).next().map(|member| member.agent))
        .map(|it| it.architecture());
    labels.extend(
        [
            ("kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", architecture.unwrap_or_default().debian()),
        ]
        .map(|(key, value)| (key.into(), value.into())),
    );
    let next_host = choice.next().map(|index| choice.fitting[index].size);
    let members = || roster.members_of(pool).filter(|member| member.binding.leaving.is_none());
    let idle: Vec<_> = members()
        .filter_map(|member| member.node)
        .filter(|node| node.is_ready && !node.is_cordoned && roster.pods_on(node).is_empty())
        .collect();
    let largest = members()
        .filter_map(|member| Some(member.node?.size))
        .reduce(|a, b| a.combine(b, f64::max));
    let room = next_host.or(largest).unwrap_or(Size::BOUNDLESS);
    let would_fit = |pod: &&Pod| {
        pod.accepts(&labels, pool.spec.taints.as_deref().unwrap_or_default())
            && room.holds(pod.size)
    };
    // One that an idle Node could hold is kept out by something that another Node would not change.
    let is_hopeless = |pod: &&Pod| idle.iter().any(|node| node.size.holds(pod.size));
    let is_ours = |pod: &&Pod| would_fit(pod) && !is_hopeless(pod);
    let demand: Vec<_> = homeless.iter().copied().filter(is_ours).collect();
    // Were the last idle Node to go, such a pod would count again, and one host after another would be installed for it.
    let kept = usize::from(homeless.iter().any(|pod| would_fit(pod) && is_hopeless(pod)));
    let is_growing = members().any(|member| match member.record.bound_install() {
        Some(install) if install.stage == Stage::Done => {
            !is_older(Some(install.stage_start_time), SETTLING_SECONDS)
        }
        install => install.is_none_or(|install| {
            install.stage != Stage::Failed && !crate::is_overdue(member.record.phase(), now)
        }),
    });
    // A pool that is full or lacks hosts leaves them to the next.
    if is_growing || (next_host.is_some() && (vacant > 0 || present < bounds.max_replicas)) {
        homeless.retain(|pod| !is_ours(pod));
    }

    let cooldown = &bounds.cooldown_period;
    let change = if roster.situation.control_plane.is_err()
        || staying.len() != present.unsigned_abs() as usize
    {
        0
    } else if !demand.is_empty() {
        let is_due = !is_growing && vacant == 0 && is_older(last_change, cooldown.scale_up_seconds);
        if is_due { hosts_for(&demand, room) } else { 0 }
    } else if is_older(last_change, cooldown.scale_down_seconds)
        && !is_growing
        && !pool.is_rolling_out()
    {
        let is_spare = |member: &&Member<'_>| {
            let empty_since =
                member.machine.and_then(|machine| machine.status.as_ref()?.empty_since);
            empty_since.is_some()
                && is_older(empty_since, cooldown.scale_down_seconds)
                && member.node.is_some_and(|node| roster.pods_on(node).is_empty())
        };
        -((vacant + members().filter(is_spare).count().saturating_sub(kept)) as i32)
    } else {
        0
    };
    present.saturating_add(change).min(bounds.max_replicas).max(bounds.min_replicas)
}

/// How many hosts of one size take the pods, packed first fit.
fn hosts_for(pods: &[&Pod], size: Size) -> i32 {
    let mut rooms: Vec<Size> = Vec::new();
    for pod in pods {
        let index = rooms.iter().position(|room| room.holds(pod.size)).unwrap_or_else(|| {
            rooms.push(size);
            rooms.len() - 1
        });
        rooms[index] = rooms[index].combine(pod.size, |room, taken| room - taken);
    }
    rooms.len() as i32
}
