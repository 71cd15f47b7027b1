// The list of hosts, and the selection in it.

import { MAX_HOSTS, decide, offered, verbOf } from "../dialogs/decision.js";
import { h } from "../dom.js";
import { live, nameOf } from "../feed.js";
import { counted, joined, memorySize, number } from "../format.js";
import { redraw } from "../redraw.js";
import { hostLink, route } from "../route.js";
import { matching } from "../search.js";
import { reworded } from "../terms.js";
import { hardwareFilters, inOrder, sorter, withHardware } from "./arranging.js";
import { filter, noMatch, paged, searchBox } from "./list.js";
import { rollCall } from "./machines.js";
import { button, heading, meter, table } from "./parts.js";
import { STANDINGS, mayDecide, roleOf, standingBadge } from "./standing.js";
import { welcome } from "./welcome.js";

/** @type {Set<string>} By uid, so that a namesake of a deleted host is not selected in its place. */
const selection = new Set();

export function clearSelection() {
  selection.clear();
  redraw();
}

/** @type {(hosts: Host[], isOn: boolean) => void} */
function select(hosts, isOn) {
  for (const { uid } of hosts) selection[isOn ? "add" : "delete"](uid);
  redraw();
}

export function hostsPage() {
  const { hosts } = live.lists;
  const about = "Machines that have booted a discovery ISO.";
  if (!hosts.length) return [heading("Hosts", about), rollCall(), welcome()];

  const { query } = route();
  const found = withHardware(matching(hosts, query.get("search") ?? ""));
  const byStanding = Map.groupBy(found, (host) => String(host.standing));
  const only = query.get("only");
  const listed = only ? (byStanding.get(only) ?? []) : found;
  return [
    heading("Hosts", about, searchBox("Search the hosts", "Search by name, serial, MAC, address or label")),
    rollCall(),
    h("div.row", { key: "filters", role: "group", "aria-label": "Filter by state" },
      filter("", "All", found.length),
      Object.entries(STANDINGS).map(([name, { words, tone }]) => filter(name, words, byStanding.get(name)?.length ?? 0, tone))),
    h("div.row", { key: "hardware", role: "group", "aria-label": "Filter by hardware" }, hardwareFilters(hosts)),
    listed.length ? list(inOrder(listed)) : noMatch("host"),
    selectionBar(listed.filter(mayDecide)),
  ];
}

/** @type {(label: string, hosts: Host[]) => Child} */
function tick(label, hosts) {
  const chosen = hosts.filter(({ uid }) => selection.has(uid)).length;
  const checked = chosen === hosts.length;
  return hosts.length > 0 && h("input", {
    type: "checkbox",
    "aria-label": label,
    checked,
    indeterminate: chosen > 0 && !checked,
    onchange: () => select(hosts, !checked),
  });
}

/** @param {Host[]} listed */
function list(listed) {
  const { rows, pager } = paged(listed);
  const hasTicks = Boolean(live.overview?.mayDecideIn.length);
  const hasNamespaces = live.lists.hosts.some((host) => host.namespace !== rows[0].namespace);
  /** @type {[Child, string?][]} */
  const columns = [
    [tick("Select every host on this page", rows.filter(mayDecide)), "tick"],
    [sorter("Host")], [sorter("State"), "state"], [sorter("Network"), "medium"], [sorter("Machine"), "wide"], [sorter("Disks"), "wide"],
    [sorter("Role"), "role wide"],
  ];
  /** @type {(first: string, second: string, style: string) => Child} */
  const cell = (first, second, style) =>
    h("td", { class: style }, h("div", { title: first }, first || "–"), h("div.minor", { title: second }, second));
  const row = (/** @type {Host} */ host) =>
    h("tr", { key: host.uid },
      hasTicks && h("td", {}, tick(`Select ${nameOf(host)}`, [host].filter(mayDecide))),
      h("th", { scope: "row" },
        h("a", { href: hostLink(host), title: nameOf(host) }, nameOf(host)),
        h("div.minor", {}, joined(host.serial, hasNamespaces && host.namespace))),
      h("td", {}, h("div", {}, standingBadge(host)), doing(host)),
      cell(host.addresses[0] ?? "", host.switchPorts[0] ?? host.macs[0] ?? "", "medium"),
      cell(host.model, host.cpus ? joined(counted(host.cpus, "CPU"), memorySize(host.memoryBytes)) : "", "wide"),
      h("td.wide", { title: host.disks.join(", ") },
        h("div", {}, host.disks[0] ?? "–"),
        host.hasFailingDisk ? h("div.minor.alarm", {}, "A disk is failing") : h("div.minor", {}, host.disks.slice(1).join(", "))),
      cell(roleOf(host), host.pool ?? "", "wide"));
  return h("div.card.hosts", { key: "list" }, table(columns.slice(hasTicks ? 0 : 1), rows.map(row)), pager);
}

/** @param {Host} host */
function doing(host) {
  if (host.standing === "Installing" || host.standing === "Erasing") {
    return meter("busy", `Progress of ${nameOf(host)}`, host.percent ?? 0, 100, `${host.percent}%`);
  }
  // The badge says all of a host that only lacks what its approval will bring.
  const text = host.standing === "Unapproved" ? "" : host.waits.map(reworded).join(". ");
  return h("div.minor", { title: text }, text);
}

/** @param {Host[]} listed */
function selectionBar(listed) {
  const chosen = live.lists.hosts.filter(({ uid }) => selection.has(uid));
  if (!chosen.length) return null;
  const unseen = chosen.length - listed.filter(({ uid }) => selection.has(uid)).length;
  const isTooMany = chosen.length > MAX_HOSTS;
  return h("div.card.row.selection", { key: "selection", role: "group", "aria-label": "Selection" },
    h("strong", { role: "status" }, `${number(chosen.length)} selected`),
    unseen > 0 && h("span.quiet", {}, `(${number(unseen)} hidden by the filter)`),
    isTooMany && h("span.quiet", {}, `One decision takes at most ${MAX_HOSTS} hosts.`),
    chosen.length - unseen < listed.length &&
      button(`Select all ${number(listed.length)}`, () => select(listed, true), { key: "all", class: "plain" }),
    button("Clear", clearSelection, { class: "plain" }),
    offered(chosen).map((action) =>
      button(`${verbOf(action, chosen)}…`, () => decide(action, chosen, (done) => select(done, false)), {
        class: action === "approve" && "primary",
        disabled: isTooMany,
      })));
}
