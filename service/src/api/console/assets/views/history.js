// The parts of a host's page that show what has happened to it.

import { h } from "../dom.js";
import { save } from "../download.js";
import { diskSize, joined, sentence, time } from "../format.js";
import { badge, button, card, facts, meter, table } from "./parts.js";

/** @typedef {import("../watched-host.js").Watched} Watched */

/** @type {(text: string) => Child} */
const remark = (text) => h("p.body.quiet", {}, text);

/** @type {(refusal?: Error) => Child} */
const absence = (refusal) => remark(refusal ? `Not shown. ${sentence(refusal.message)}.` : "Loading…");

/** @param {Watched["events"]} events */
export function eventsCard({ value, refusal }) {
  if (!value?.length) return card("Events", value ? remark("There are none. Old events expire.") : absence(refusal));
  const rows = value.map((event) =>
    h("tr", {},
      h("td.nowrap.quiet.medium", {}, time(event.time)),
      h("td", {}, event.isWarning ? badge("warn", event.reason ?? "Warning") : event.reason),
      h("td", {}, sentence(event.message ?? ""))));
  return card("Events", h("div.events", {}, table([["Time", "medium"], ["Event"], ["Message"]], rows)));
}

/** @param {Watched["log"]} log */
export function logCard({ value, refusal }) {
  if (value === undefined) return card("Log", absence(refusal));
  if (!value) return card("Log", remark("It has sent none. A host sends its log when an install or an erasure ends."));
  return card("Log", h("pre.log", { tabindex: 0, role: "group", "aria-label": "The log's text" }, value));
}

/** @param {DiskErasure} erasure */
function receipt({ disk, receipt, error, percent, endTime }) {
  const { serial, model, sizeBytes } = disk.identity;
  const state = receipt ? badge("good", "Erased") : error ? badge("bad", "Failed") : badge("busy", "Erasing");
  return h("div.disk", {},
    h("div.row.apart", {}, h("strong", {}, joined(diskSize(sizeBytes), model, serial ? `serial ${serial}` : disk.id)), state),
    !receipt && !error && meter("busy", `Erasure of ${disk.id}`, percent ?? 0, 100, `${percent ?? 0}%`),
    facts({
      Method: receipt?.method,
      Erased: receipt && `${receipt.erasedBytes.toLocaleString("en")} bytes`,
      Verification: receipt?.verification,
      Error: error,
      Ended: time(endTime),
    }));
}

/** @type {(host: Host, details: Details) => Child} */
export function receiptsCard({ namespace, id, hostname, serial, model }, { status: { erasure } }) {
  const disks = erasure?.disks ?? [];
  const download = () => save(`erasure-${serial || id}.json`, JSON.stringify({ host: { namespace, id, hostname, serial, model }, erasure }, null, 2));
  return disks.length > 0 && card("Erasure receipts",
    h("div.body.disks", {}, disks.map(receipt)),
    disks.some((it) => it.receipt) && h("footer", {}, button("Download the receipts", download, { class: "small" })));
}
