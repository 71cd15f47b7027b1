// The NodePools.

import { h } from "../dom.js";
import { live, nameOf } from "../feed.js";
import { counted, sentence } from "../format.js";
import { hostLink, searchLink } from "../route.js";
import { paged } from "./list.js";
import { badge, empty, facts, heading, hidden, meter, steps } from "./parts.js";

/** @type {[string, string]} */
const EXAMPLE = [
  "Form a cluster from approved hosts.",
  "muster cluster create NAME --distribution k3s --api-server-address ADDRESS --profile NAME --servers 3 --workers 5",
];

export function poolsPage() {
  const { pools } = live.lists;
  const top = heading("Pools", "Each keeps a number of approved hosts as nodes of a cluster.");
  if (!pools.length && !live.overview?.seesEvery.pools) return [top, hidden("NodePools")];
  if (!pools.length) {
    const about = "Hosts can be installed without one. A pool is for hosts that join a Kubernetes cluster.";
    return [top, empty("No pools", about, steps(EXAMPLE))];
  }
  const { rows, pager } = paged(pools);
  return [top, h("div.cards", {}, rows.map(poolCard)), rows.length < pools.length && pager];
}

/** @param {Pool} pool */
function poolCard(pool) {
  const { name, ready, readyNodes, wanted, autoscaling } = pool;
  const isReady = ready?.status === "True";
  return h("section.card", { key: pool.uid, "aria-label": name },
    h("header.row.apart", {}, h("h2", {}, name), isReady ? badge("good", "Ready") : badge("warn", "Not ready")),
    h("div.body.stack", {},
      meter(isReady ? "good" : "busy", `Ready nodes of ${name}`, readyNodes, wanted, `${readyNodes} of ${counted(wanted, "node")} ready`),
      facts({
        Namespace: pool.namespace,
        Cluster: pool.cluster,
        Role: pool.role,
        Installs: pool.profile,
        "Up to date": pool.updatedNodes !== null && `${pool.updatedNodes} of ${wanted}`,
        Rollout: pool.rollout && `${pool.rollout.state}: ${pool.rollout.message}`,
        Repair: sentence(pool.withheldRepair ?? ""),
        Kubelet: pool.version,
        Autoscaling: autoscaling && `${autoscaling.minReplicas} to ${autoscaling.maxReplicas} nodes`,
        "Takes hosts with": pool.selector && h("code", {}, pool.selector),
        // The hosts that do not fit are listed below, by name.
        "Waits for": sentence(ready?.message.replace(/, as status\.unfit says;.*?(?=\. Hosts of|$)/, "") ?? ""),
      }),
      pool.unfit.length > 0 && unfit(pool)),
    h("footer", {}, h("a", { href: searchLink(`pool=${pool.namespace}/${name}`) }, "Show its hosts")));
}

/** @param {Pool} pool */
function unfit({ unfit }) {
  const hosts = new Map(live.lists.hosts.map((host) => [host.id, host]));
  return h("details", {},
    h("summary", {}, "The free hosts that come nearest to fitting"),
    h("ul.reasons", {}, unfit.map(({ agent, reason }) => {
      const host = hosts.get(agent);
      return h("li", {}, host ? h("a", { href: hostLink(host) }, nameOf(host)) : agent, `: ${reason}`);
    })));
}
