// The expected hosts, which are BareMetalHosts: which are missing, and their power.

import { switchButtons } from "../dialogs/power.js";
import { adminButton, rackList } from "../dialogs/site-forms.js";
import { h } from "../dom.js";
import { live } from "../feed.js";
import { joined, number, sentence, time } from "../format.js";
import { hostLink, route } from "../route.js";
import { matching } from "../search.js";
import { filter, noMatch, paged, searchBox } from "./list.js";
import { badge, empty, heading, hidden, note, table } from "./parts.js";

/** How many missing hosts the roll call names. */
const NAMED = 5;

/** @type {(namespace: string) => boolean} */
const isCalled = (namespace) => live.overview?.calledIn.includes(namespace) ?? false;

function missing() {
  const names = new Set(live.overview?.missing);
  return live.lists.machines.filter(({ namespace, name }) => names.has(`${namespace}/${name}`));
}

/** "37 of 40 are here, and these are missing". */
export function rollCall() {
  const [expected, absent] = [live.overview?.expected, missing()];
  if (!expected) return null;
  const count = `${number(expected - absent.length)} of ${number(expected)} expected hosts are here.`;
  const names = absent.slice(0, NAMED).map(({ name }) => name).join(", ");
  const more = absent.length > NAMED ? ` and ${number(absent.length - NAMED)} more` : "";
  return h("div", { key: "roll call" }, absent.length
    ? note("warn", count, `Missing: ${names}${more}. `, h("a", { href: "#/expected?only=missing" }, "See why"))
    : note("good", count));
}

/** @type {(machine: Machine) => Child} */
export function powerBadge({ bmc, isOn, wantsPower, isRestarting, switchDeadline, whyMissing }) {
  if (switchDeadline) {
    return h("div", {}, badge("warn", isRestarting ? "Restart pending" : "Switch-off pending"),
      h("div.minor", {}, `Called off at ${time(switchDeadline)} unless its BMC has done it`));
  }
  if (isOn === null) return h("span.quiet.nowrap", {}, bmc ? "Unknown" : "No BMC");
  if (isRestarting) return badge("busy", "Restarting");
  if (isOn && !wantsPower) return badge("busy", "Switching off");
  if (!isOn && wantsPower && !whyMissing?.startsWith("It is to stay off")) return badge("busy", "Switching on");
  return isOn ? badge("good", "On") : badge("idle", "Off");
}

/** @type {(machine: Machine, isMissing: boolean) => Child} */
function presence({ namespace, isOn, whyMissing, needsConsent, isRetired, error }, isMissing) {
  // The service's own words for that name a kubectl command.
  const why = needsConsent ? "It is running, and may be in use. Restart it to boot the ISO." : whyMissing;
  return [
    isMissing ? badge("warn", "Missing")
      : !whyMissing ? badge("idle", isRetired ? "Retired" : "Power only")
      : !isCalled(namespace) ? h("span.quiet", {}, "This token may not see its Agent")
      : isOn === false ? badge("idle", "Enrolled") : badge("good", "Here"),
    error ? h("div.minor.alarm", {}, sentence(error)) : isMissing && h("div.minor", {}, why),
  ];
}

export function machinesPage() {
  const { machines } = live.lists;
  const title = "Expected hosts";
  const about = "The machines of your rack lists, and their power.";
  const importing = adminButton("Import a rack list…", rackList);
  if (!machines.length && !live.overview?.seesEvery.machines) return [heading(title, about, importing), hidden("BareMetalHosts")];
  if (!machines.length) {
    return [heading(title, about), empty("No hosts are expected", "Import a rack list, so that Muster boots the machines and says which are missing.", importing)];
  }
  const { query } = route();
  const absent = new Set(missing());
  const found = matching(machines, query.get("search") ?? "");
  const groups = new Map([
    ["missing", found.filter((machine) => absent.has(machine))],
    ["here", found.filter((machine) => machine.whyMissing && isCalled(machine.namespace) && !absent.has(machine))],
  ]);
  const listed = groups.get(query.get("only") ?? "") ?? found;
  const { rows, pager } = paged(listed);
  const row = (/** @type {Machine} */ machine) => {
    const { namespace, name, agent } = machine;
    return h("tr", { key: machine.uid },
      h("th.nowrap", { scope: "row" },
        agent ? h("a", { href: hostLink({ namespace, id: agent }) }, name) : name,
        h("div.minor", {}, joined(machine.serial, namespace))),
      h("td.why", {}, presence(machine, absent.has(machine))),
      h("td.wide", {}, h("div.mono", {}, machine.mac), h("div.minor", {}, machine.bmc)),
      h("td", {}, h("div.row.apart", {}, powerBadge(machine), h("div.row", {}, switchButtons(machine, "small")))));
  };
  return [
    heading(title, about, h("div.row.tools", {}, searchBox("Search the expected hosts", "Search by name, serial, MAC, BMC or label"), importing)),
    h("div.row", { key: "filters", role: "group", "aria-label": "Filter by presence" },
      filter("", "All", found.length),
      filter("missing", "Missing", groups.get("missing")?.length ?? 0, "warn"),
      filter("here", "Here", groups.get("here")?.length ?? 0, "good")),
    listed.length
      ? h("div.card.machines", { key: "list" },
          table([["Machine"], ["Roll call"], ["Boot MAC and BMC", "wide"], ["Power"]], rows.map(row)),
          pager)
      : noMatch("machine"),
  ];
}
