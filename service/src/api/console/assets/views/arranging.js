// Sorting the hosts, and filtering them by their hardware.

import { h } from "../dom.js";
import { counted, memorySize, naturally, number } from "../format.js";
import { route, setQuery } from "../route.js";
import { picker } from "./list.js";
import { STANDINGS, roleOf } from "./standing.js";

/** @type {[name: string, label: string, unset: string, of: (host: Host) => string[]][]} */
const HARDWARE = [
  ["model", "Model", "Any model", (host) => [host.model]],
  ["cpus", "Processors", "Any processors", (host) => (host.cpus ? [counted(host.cpus, "CPU")] : [])],
  ["memory", "Memory", "Any memory", (host) => (host.memoryBytes ? [memorySize(host.memoryBytes)] : [])],
  ["disk", "Disk", "Any disk", (host) => host.disks],
];

/** @type {WeakMap<Host, string[][]>} Formatting thousands of hosts at each key would be felt. */
const known = new WeakMap();

/** @param {Host} host */
function hardwareOf(host) {
  const values = known.get(host) ?? HARDWARE.map(([, , , of]) => [...new Set(of(host))].filter(Boolean));
  known.set(host, values);
  return values;
}

/** @param {Host[]} hosts */
export function withHardware(hosts) {
  const { query } = route();
  const wanted = HARDWARE.map(([name]) => query.get(name));
  return hosts.filter((host) => wanted.every((value, place) => !value || hardwareOf(host)[place].includes(value)));
}

/** @param {Host[]} hosts */
export const hardwareFilters = (hosts) =>
  HARDWARE.map(([name, label, unset], place) => {
    const groups = Map.groupBy(hosts.flatMap((host) => hardwareOf(host)[place]), String);
    const values = new Set([...groups.keys(), route().query.get(name) ?? ""].filter(Boolean).sort(naturally));
    return picker(name, label, unset, [...values].map((value) => [value, `${value} (${number(groups.get(value)?.length ?? 0)})`]));
  });

const STATES = Object.keys(STANDINGS);

/** @type {Map<string, (a: Host, b: Host) => number>} By column. The list comes in the order of names. */
const ORDERS = new Map([
  ["Host", () => 0],
  ["State", (a, b) => STATES.indexOf(a.standing) - STATES.indexOf(b.standing)],
  ["Network", (a, b) => naturally(a.addresses[0] ?? "", b.addresses[0] ?? "")],
  ["Machine", (/** @type {Host} */ a, /** @type {Host} */ b) => naturally(a.model, b.model) || a.cpus - b.cpus || a.memoryBytes - b.memoryBytes],
  ["Disks", (a, b) => naturally(a.disks.join(), b.disks.join())],
  ["Role", (a, b) => naturally(roleOf(a), roleOf(b)) || naturally(a.pool ?? "", b.pool ?? "")],
]);

const order = () => route().query.get("sort") ?? "Host";

/** @param {Host[]} hosts */
export function inOrder(hosts) {
  const sorted = hosts.toSorted(ORDERS.get(order().replace(/^-/, "")) ?? (() => 0));
  return order().startsWith("-") ? sorted.reverse() : sorted;
}

/** @type {(column: string) => Child} */
export function sorter(column) {
  const way = order() === column ? "ascending" : order() === `-${column}` && "descending";
  return h("button.sorter", {
    type: "button",
    "aria-label": `Sort by ${column.toLowerCase()}${way ? `, now ${way}` : ""}`,
    onclick: () => setQuery({ sort: way === "ascending" ? `-${column}` : column }),
  }, column, way && (way === "ascending" ? " ↑" : " ↓"));
}
