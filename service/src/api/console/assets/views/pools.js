// The NodePools.

import { h } from "../dom.js";
import { live, nameOf } from "../feed.js";
import { counted, sentence } from "../format.js";
import { searchLink } from "../route.js";
import { paged } from "./list.js";
import { badge, empty, facts, heading, meter, reasons, steps } from "./parts.js";

/** @type {[string, string]} */
const EXAMPLE = [
  "Form a cluster from approved hosts.",
  "muster cluster create NAME --distribution k3s --api-server-address ADDRESS --profile NAME --servers 3 --workers 5",
];

export function poolsPage() {
  const { pools } = live.lists;
  const top = heading("Pools", "Each keeps a number of approved hosts as nodes of a cluster.");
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
        "Waits for": sentence(ready?.message ?? ""),
      }),
      pool.unfit.length > 0 && unfit(pool)),
    h("footer", {}, h("a", { href: searchLink(`pool=${name}`) }, "Show its hosts")));
}

/** @param {Pool} pool */
function unfit({ unfit }) {
  const ids = new Set(unfit.map(({ agent }) => agent));
  const names = new Map(live.lists.hosts.filter(({ id }) => ids.has(id)).map((host) => [host.id, nameOf(host)]));
  return h("details", {},
    h("summary", {}, `Free hosts that do not fit (${unfit.length})`),
    reasons(unfit.map(({ agent, reason }) => `${names.get(agent) ?? agent}: ${reason}`)));
}
