// The NodePools.

import { rollout, scaling, steering } from "../dialogs/cluster-forms.js";
import { openForm } from "../dialogs/form.js";
import { deletion } from "../dialogs/site-forms.js";
import { h } from "../dom.js";
import { live, nameOf } from "../feed.js";
import { counted, sentence } from "../format.js";
import { hostLink, searchLink } from "../route.js";
import { paged } from "./list.js";
import { badge, button, empty, facts, heading, hidden, meter } from "./parts.js";

export function poolsPage() {
  const { pools } = live.lists;
  const top = heading("Pools", "Each keeps a number of approved hosts as nodes of a cluster.");
  if (!pools.length && !live.overview?.seesEvery.pools) return [top, hidden("NodePools")];
  if (!pools.length) {
    const about = "Hosts can be installed without one. A pool is for hosts that join a Kubernetes cluster.";
    return [top, empty("No pools", about, h("a.button", { href: "#/clusters" }, "Go to the clusters"))];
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
        Cluster: h("a", { href: "#/clusters" }, pool.cluster),
        Role: pool.role,
        Installs: pool.profile,
        "Up to date": pool.updatedNodes !== null && `${pool.updatedNodes} of ${wanted}`,
        Rollout: pool.rollout && `${pool.rollout.state}. ${sentence(pool.rollout.message)}`,
        Repair: sentence(pool.withheldRepair ?? ""),
        Kubelet: pool.version,
        Autoscaling: autoscaling && `${autoscaling.minReplicas} to ${autoscaling.maxReplicas} nodes`,
        "Takes hosts with": pool.selector && h("code", {}, pool.selector),
        // The hosts that do not fit are listed below, by name.
        "Waits for": sentence(ready?.message.replace(/, as status\.unfit says;.*?(?=\. Hosts of|$)/, "") ?? ""),
      }),
      pool.unfit.length > 0 && unfit(pool)),
    h("footer.row.apart", {},
      h("a", { href: searchLink(`pool=${pool.namespace}/${name}`) }, "Show its hosts"),
      live.overview?.mayScaleIn.includes(pool.namespace) && h("div.row", {}, actions(pool))));
}

/** @param {Pool} pool */
function actions(pool) {
  const action = (/** @type {string} */ text, /** @type {Form} */ form) =>
    button(`${text}…`, () => openForm(form), { class: "small", "aria-label": `${text} ${pool.name}` });
  const isRolling = pool.rollout?.state === "Running" || pool.rollout?.state === "Paused";
  return [
    !pool.autoscaling && action("Scale", scaling(pool)),
    !isRolling && action("Roll out", rollout(pool)),
    pool.isPaused ? action("Resume", steering(pool, "resume", "Resume")) : isRolling && action("Pause", steering(pool, "pause", "Pause")),
    isRolling && action("Call off", steering(pool, "cancel", "Call off")),
    action("Delete", { ...deletion("pool", "delete-pool", pool, "You see what becomes of its hosts first."), verb: "Preview", isDangerous: false }),
  ];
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
