// What is heard of a host after its install.

import { maintenance as maintenanceForm } from "../dialogs/cluster-forms.js";
import { openForm } from "../dialogs/form.js";
import { h } from "../dom.js";
import { live, nameOf } from "../feed.js";
import { joined, sentence, time } from "../format.js";
import { hostLink, route } from "../route.js";
import { filter, paged } from "./list.js";
import { badge, button, card, empty, facts, heading, table } from "./parts.js";
import { mayDecide } from "./standing.js";

/** @type {Record<Health, import("./parts.js").Tone>} */
const TONES = { Healthy: "good", Unhealthy: "bad", Unknown: "idle" };

/** @type {(host: Host) => Child} */
export function healthCard(host) {
  const { findings, image, kernel, maintenance } = host;
  return (image || maintenance) && card("Health", h("div.body.stack.tight", {},
    findings.map(({ health, message, since }) =>
      h("p", {}, badge(TONES[health], health), " ", joined(sentence(message), `since ${time(since)}`))),
    facts({
      Maintenance: maintenance && joined(maintenance.reason, `since ${time(maintenance.since)}`),
      Image: image && imageOf(host),
      Kernel: kernel,
      "BMC's log": findings.find(({ logEntry }) => logEntry)?.logEntry,
    }),
    h("div", {}, maintenanceButton(host))));
}

/** @type {(host: Host) => string} */
const imageOf = ({ image }) => joined(image?.profile, image?.isUpToDate === false ? "outdated" : image?.isUpToDate && "up to date");

/** @type {(host: Host) => Child} */
const maintenanceButton = (host) =>
  mayDecide(host) && button(host.maintenance ? "End maintenance…" : "Begin maintenance…", () => openForm(maintenanceForm(host)), { class: "small" });

/** @type {[name: string, words: string, tone: import("./parts.js").Tone, test: (host: Host) => unknown][]} Those that need the operator come first. */
const GROUPS = [
  ["unhealthy", "Unhealthy", "bad", (host) => host.health === "Unhealthy"],
  ["maintenance", "In maintenance", "idle", (host) => host.maintenance],
  ["outdated", "Outdated", "warn", (host) => host.image?.isUpToDate === false],
  ["unknown", "Not heard from", "idle", (host) => host.health !== "Healthy" && host.health !== "Unhealthy"],
  ["healthy", "Healthy", "good", (host) => host.health === "Healthy"],
];

export function healthPage() {
  const top = heading("Health", "What the installed hosts' residents, Nodes and BMCs report.");
  const installed = live.lists.hosts.filter((host) => host.image || host.maintenance);
  if (!installed.length) return [top, empty("No installed host to show", "A host appears here once it is installed.")];
  const groups = new Map(GROUPS.map(([name, , , test]) => [name, installed.filter(test)]));
  const { rows, pager } = paged(groups.get(route().query.get("only") ?? "") ?? [...new Set([...groups.values()].flat())]);
  const row = (/** @type {Host} */ host) => {
    const troubles = host.findings.filter(({ health }) => health !== "Healthy");
    return h("tr", { key: host.uid },
      h("th", { scope: "row" }, h("a", { href: hostLink(host) }, nameOf(host)), h("div.minor", {}, joined(host.namespace, host.pool))),
      h("td.details", {},
        badge(TONES[host.health ?? "Unknown"], host.health ?? "Unknown"),
        !host.findings.length && h("div.minor", {}, "It has no resident, Node or BMC that reports on it."),
        troubles.map(({ message, since }) => h("div.minor", {}, joined(sentence(message), `since ${time(since)}`))),
        host.maintenance && h("div.minor", {}, `In maintenance: ${host.maintenance.reason}`)),
      h("td.medium", {}, h("div", {}, imageOf(host)), h("div.minor", {}, host.kernel)),
      h("td", {}, maintenanceButton(host)));
  };
  return [
    top,
    h("div.row", { key: "filters", role: "group", "aria-label": "Filter by health" },
      filter("", "All", installed.length), GROUPS.map(([name, words, tone]) => filter(name, words, groups.get(name)?.length ?? 0, tone))),
    rows.length > 0 && h("div.card", { key: "list" }, table([["Host"], ["Health"], ["Image", "medium"], [h("span.unseen", {}, "Actions")]], rows.map(row)), pager),
  ];
}
