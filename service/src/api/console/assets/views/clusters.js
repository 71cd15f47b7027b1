// The clusters, and the releases that they are made from.

import { newCluster, newPool, newRelease } from "../dialogs/cluster-forms.js";
import { adminButton, deletion } from "../dialogs/site-forms.js";
import { h } from "../dom.js";
import { saveOutput } from "../download.js";
import { live } from "../feed.js";
import { sentence } from "../format.js";
import { paged } from "./list.js";
import { badge, button, card, empty, facts, heading, hidden, table } from "./parts.js";

export function clustersPage() {
  const { clusters, releases } = live.lists;
  const { rows, pager } = paged(clusters);
  const first = releases.length ? "Approve some hosts of an InfraEnv that has no profile, and then make one." : "Make a release first, which holds the programs of Kubernetes.";
  return [
    heading("Clusters", "Kubernetes clusters, whose nodes Muster installs and keeps patched.",
      h("div.row", {}, adminButton("New release…", newRelease, releases.length ? "" : "primary"), adminButton("New cluster…", newCluster, releases.length ? "primary" : ""))),
    clusters.length ? h("div.cards", {}, rows.map(clusterCard)) : live.overview?.seesEvery.clusters ? empty("No cluster yet", first) : hidden("HostedClusters"),
    rows.length < clusters.length && pager,
    releases.length > 0 && card("Releases", table([["Release"], ["Distribution"], ["Version"], ["State"]], releases.map((it) =>
      h("tr", { key: it.uid },
        h("th", { scope: "row" }, it.name), h("td", {}, it.distribution), h("td", {}, it.version),
        h("td", {}, it.problem ? sentence(it.problem) : badge("good", "Ready")))))),
  ];
}

/** @param {Cluster} cluster */
function clusterCard(cluster) {
  const { namespace, name, state } = cluster;
  const pools = live.lists.pools.filter((it) => it.namespace === namespace && it.cluster === name);
  const remove = () => ({ ...deletion("cluster", "delete-cluster", cluster, "You see what goes with it first."), verb: "Preview", isDangerous: false });
  return h("section.card", { key: cluster.uid, "aria-label": name },
    h("header.row.apart", {}, h("h2", {}, name), state.startsWith("Available") ? badge("good", "Available") : badge("warn", "Not available")),
    h("div.body", {}, facts({
      Namespace: namespace,
      "Control plane": sentence(cluster.kind),
      Version: cluster.version,
      Release: cluster.release,
      API: cluster.address,
      State: state !== "Available" && sentence(state.replace("Not available: ", "")),
      Pools: pools.length > 0 && pools.map((it) => h("div", {}, h("a", { href: "#/pools" }, it.name), `: ${it.readyNodes} of ${it.wanted} ready`)),
    })),
    live.overview?.seesMedia && h("footer.row", {},
      button("Download kubeconfig", () => saveOutput(`${name}.kubeconfig`, "kubeconfig", { namespace, operands: [name] }), { class: "small" }),
      adminButton("Add a pool…", () => newPool(cluster), "small"),
      adminButton("Delete…", remove, "small")));
}
