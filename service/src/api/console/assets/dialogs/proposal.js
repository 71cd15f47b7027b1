// A preview: exactly which disk of which machine will be erased, and what is on it now.

import { h } from "../dom.js";
import { nameOf } from "../feed.js";
import { counted, diskSize, joined, time } from "../format.js";
import { reworded } from "../terms.js";
import { describe, diskView, noLongerKept } from "../views/disk.js";
import { badge, reasons } from "../views/parts.js";

const POWER = {
  restartIntoIso: "Its BMC or its resident shuts down whatever runs on it, and restarts it into the discovery ISO.",
  offWhenErased: "Its BMC switches it off once its disks are erased.",
};

/** @type {(proposal: Proposal) => boolean} */
export const losesData = ({ erases }) => erases.some((disk) => !disk.isBlank);

/** @param {Proposal[]} proposals */
export function summary(proposals) {
  const disks = proposals.flatMap(({ erases }) => erases);
  const used = disks.filter((disk) => !disk.isBlank).length;
  const restarts = proposals.filter(({ power }) => power === "restartIntoIso").length;
  const contents = disks.length === 1 ? (used ? "It is not blank." : "It is blank.")
    : used ? `${used} of them ${used === 1 ? "is" : "are"} not blank.` : "All are blank.";
  const kept = disks.flatMap((disk) => disk.keptPartitions ?? []).length;
  const spares = proposals.filter(({ mayErase }) => mayErase.length).length;
  return [
    disks.length ? [`${counted(disks.length, "disk")} will be erased. `, h("strong", { class: used && "alarm" }, contents)] : "No disk is erased now.",
    kept > 0 && ` ${counted(kept, "partition")} will be kept.`,
    spares > 0 && ` Up to ${counted(spares, "blank disk")} will be erased when a pool takes ${spares === 1 ? "its host" : "their hosts"}.`,
    restarts > 0 && h("strong.alarm", {}, ` ${counted(restarts, "machine")} will be restarted.`),
  ];
}

/** @type {(outcomes: Outcome[]) => Child} What most needs a look comes first. */
export function outcomeList(outcomes) {
  const rank = (/** @type {Outcome} */ { proposal }) => (!proposal ? 1 : losesData(proposal) ? 0 : 2);
  const items = outcomes.toSorted((a, b) => rank(a) - rank(b)).map(({ host, proposal, refusal }) =>
    h("li.proposal", { key: host.uid }, proposal ? proposed(proposal, outcomes.length > 1) : refused(host, refusal ?? "")));
  return h("ul.card.proposals", { key: "outcomes", "aria-label": "Preview" }, items);
}

/** @type {(host: Host, beside: Child) => Child} */
const title = (host, beside) =>
  h("div.row.apart", {},
    h("div", {}, h("strong", {}, nameOf(host)), " ", h("span.quiet", {}, joined(host.serial || host.id, host.model, host.addresses[0], host.namespace))),
    beside);

/** @type {(host: Host, why: string) => Child} */
const refused = (host, why) => [title(host, badge("warn", "Left out")), h("p", {}, `${reworded(why)}.`)];

/** @type {(disks: Disk[]) => string} */
const names = (disks) => disks.map((disk) => `${disk.name} (${diskSize(disk.sizeBytes)})`).join(", ");

/** @type {(proposal: Proposal, isOneOfMany: boolean) => Child} */
function proposed({ host, erases, erasesLater, mayErase, keeps, profile, role, hostname, power, waits, notes }, isOneOfMany) {
  const becomes = profile && ["Gets ", h("strong", {}, profile), role && ` as ${role}`, hostname && `, named ${hostname}`];
  return [
    title(host, becomes && h("span", {}, becomes)),
    erases.map((disk) =>
      isOneOfMany && disk.isBlank
        ? h("p", {}, "Erases ", h("strong", {}, disk.name), " ", h("span.quiet", {}, describe(disk)), ", which is blank.")
        : diskView(disk, badge(disk.isBlank ? "busy" : "bad", disk.loses ? "Will be partly erased" : "Will be erased"))),
    erasesLater.length > 0 && h("p", {}, `To be erased by a second decision, once it has booted the ISO: ${names(erasesLater)}.`),
    erasesLater.map(noLongerKept),
    mayErase.length > 0 && h("p", {}, `A pool that takes it erases one of these blank disks: ${names(mayErase)}.`),
    keeps.length > 0 && h("p.minor", {}, `Not touched: ${names(keeps)}.`),
    !notes.length && !host.isConnected && host.inventoryTime && h("p.minor", {}, `Its disks are shown as it reported them at ${time(host.inventoryTime)}.`),
    notes.map((text) => h("p", {}, `${reworded(text)}.`)),
    power && h("p.alarm", {}, POWER[power]),
    waits.length > 0 && h("div.minor", {}, "It will still wait:", reasons(waits.map(reworded))),
  ];
}
