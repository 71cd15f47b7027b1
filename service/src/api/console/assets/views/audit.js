// The audit log.

import { outputOf, refusalOf } from "../api.js";
import { h } from "../dom.js";
import { saveOutput } from "../download.js";
import { joined, number, sentence, time } from "../format.js";
import { redraw } from "../redraw.js";
import { route } from "../route.js";
import { paged, picker, searchBox } from "./list.js";
import { badge, button, empty, heading, note, table } from "./parts.js";

/** How many of the newest records are shown. An export has all. */
const SHOWN = 1000;

/** How long a search waits for the next key, in milliseconds. */
const PAUSE = 300;

/** @type {{asked?: string, records?: AuditRecord[], trouble?: string}} */
let log = {};
let isLoading = false;

export function forgetLog() {
  log = {};
}

/** @returns {Filled} */
function question() {
  const { query } = route();
  const since = query.get("since");
  return { operands: query.get("search")?.split(/\s+/).filter(Boolean), flags: since ? [["since", since]] : [] };
}

/** One at a time, as each reads the whole log. */
async function load() {
  isLoading = true;
  await new Promise((resume) => setTimeout(resume, log.asked ? PAUSE : 0));
  const [filled, own] = [question(), log];
  const news = await outputOf("audit", { ...filled, flags: [...(filled.flags ?? []), ["last", String(SHOWN)]] }).then(
    (output) => ({ records: JSON.parse(output).reverse() }),
    (error) => ({ trouble: refusalOf(error).message }),
  );
  // The page was left meanwhile, perhaps by signing out.
  if (log === own) log = { asked: JSON.stringify(filled), ...news };
  isLoading = false;
  redraw();
}

/** @param {AuditRecord} record */
function row(record) {
  const disks = record.disks?.map(({ id, identity }) => `the disk ${identity.serial || id}`) ?? [];
  return h("tr", {},
    h("td.nowrap.quiet", {}, time(record.time)),
    h("td", {}, h("div", {}, record.user || "–"), h("div.minor", {}, joined(record.address, record.client))),
    h("td", {}, badge(disks.length ? "warn" : "idle", sentence(record.action))),
    h("td", {}, h("div", {}, record.hostname || record.name), h("div.minor", {}, joined(record.kind, record.namespace))),
    h("td.details", {}, [...disks, ...(record.details ?? [])].join(", ")));
}

export function auditPage() {
  if (!isLoading && log.asked !== JSON.stringify(question())) load();
  const { records, trouble } = log;
  const { rows, pager } = paged(records ?? []);
  return [
    heading("Audit log", "Who changed what, and which disks were written or erased. The newest come first.",
      searchBox("Search the audit log", "Search by person, host, action or a disk's serial")),
    h("div.row", { key: "filters" },
      picker("since", "Time", "At any time", [["1h", "In the last hour"], ["24h", "In the last day"], ["7d", "In the last week"], ["30d", "In the last 30 days"]]),
      button("Refresh", () => {
        forgetLog();
        redraw();
      }),
      button("Export as JSON", () => saveOutput("muster-audit.json", "audit", question())),
      records?.length === SHOWN && h("span.quiet", {}, `These are the newest ${number(SHOWN)}. The export has all.`)),
    trouble ? note("bad", "The log cannot be read.", sentence(trouble))
      : !records ? h("p.empty.quiet", { role: "status" }, "Loading…")
      : !records.length ? empty("No record matches", "Every word of a search must be found. Records are kept for 400 days.")
      : h("div.card", { key: "list", "aria-busy": String(isLoading) }, table([["Time"], ["Who"], ["Action"], ["Object"], ["Details"]], rows.map(row)), pager),
  ];
}
