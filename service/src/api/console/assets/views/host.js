// A host's page.

import { decide, offered, verbOf } from "../dialogs/decision.js";
import { switchButtons } from "../dialogs/power.js";
import { h } from "../dom.js";
import { live, nameOf } from "../feed.js";
import { joined, sentence, time } from "../format.js";
import { reworded } from "../terms.js";
import { watch } from "../watched-host.js";
import { disksCard, hardwareCard, labelsCard, networkCard, validationsCard } from "./hardware.js";
import { healthCard } from "./health.js";
import { eventsCard, logCard, receiptsCard } from "./history.js";
import { powerBadge } from "./machines.js";
import { button, card, empty, facts, meter, note, reasons } from "./parts.js";
import { STANDINGS, mayDecide, roleOf, standingBadge } from "./standing.js";

/** The conditions that are warnings, each with the status in which it is one. */
const WARNINGS = new Map([
  ["InstallHeld", "True"], ["IdentityCollision", "True"], ["ReadoptionOffered", "True"], ["StaticNetworkApplied", "False"], ["SpecSynced", "False"],
]);

/** @type {(namespace: string, id: string) => Child} */
export function hostPage(namespace, id) {
  const host = live.lists.hosts.find((it) => it.namespace === namespace && it.id === id);
  if (!host) {
    const why = `The namespace ${namespace} has no host ${id} that this token may see. Deleting a host erases nothing.`;
    return empty("This host is gone", why, h("a.button", { href: "#/hosts" }, "Go to the hosts"));
  }
  const { details, events, log } = watch(host);
  const top = h("div.row.apart", { key: "heading" },
    h("div", {},
      h("div.row", {}, h("h1", {}, nameOf(host)), standingBadge(host)),
      h("p.quiet", {}, joined(host.model, host.serial, host.addresses[0]))),
    h("div.row", {}, mayDecide(host) && actions(host)));
  if (!details.value) {
    return [top, details.refusal ? note("bad", "The host cannot be read.", sentence(details.refusal.message)) : h("p.empty.quiet", {}, "Loading…")];
  }
  const { inventory, conditions = [] } = details.value.status;
  const warnings = conditions.filter(({ type, status, message }) =>
    WARNINGS.get(type) === status && !host.waits.some((wait) => message.includes(wait)));
  return [
    top,
    warnings.map(({ message }) => note("warn", "Warning.", reworded(message))),
    h("div.columns", { key: "columns" },
      h("div.stack", {},
        healthCard(host),
        progress(host, details.value),
        receiptsCard(host, details.value),
        disksCard(host, details.value),
        inventory && networkCard(inventory),
        eventsCard(events),
        logCard(log)),
      h("div.stack", {},
        powerCard(host),
        inventory && hardwareCard(host, inventory),
        validationsCard(details.value),
        recordCard(host, details.value),
        labelsCard(host))),
  ];
}

/** @type {Record<Contact["state"], string>} */
const CONTACTS = {
  Connected: "The discovery image is connected, since",
  Silent: "The discovery image has been silent since",
  Left: "The discovery image left for the disk at",
  InstalledSystem: "The installed system called back at",
  Node: "Its Node was Ready at",
};

/** @type {(host: Host) => Child} */
function actions(host) {
  return offered([host]).map((action) =>
    button(`${verbOf(action, [host])}…`, () => decide(action, [host]), {
      class: (action === "retry" || (action === "approve" && host.standing === "Unapproved")) && "primary",
    }));
}

/** @type {(host: Host, details: Details) => Child} */
function progress(host, { status }) {
  const { tone } = STANDINGS[host.standing === "Unhealthy" ? "Installed" : host.standing];
  const waits = host.waits.map(reworded);
  if (host.standing === "Erasing" || host.standing === "Erased") return null;
  if (host.standing === "Interrupted") return note(tone, "It fell silent at its work.", reasons(waits));
  // An installed host that is being retired, or whose erasure failed, still has the progress of its install.
  if (!status.progress || host.standing === "Retiring" || (host.standing === "Failed" && status.progress.currentStage !== "Failed")) {
    return waits.length > 0 && note(tone, tone === "bad" ? "It has failed." : "Nothing is written yet.", reasons(waits));
  }

  const { currentStage, progressStages, progressInfo, stageStartTime } = status.progress;
  const reached = progressStages.indexOf(currentStage);
  return card("Install", h("div.body.stack", {},
    reached >= 0 && h(`ol.stages.${tone}`, {}, progressStages.map((stage, place) =>
      h("li", { class: place < reached && "passed", "aria-current": place === reached && "step" }, stage))),
    host.standing === "Installing" && meter(tone, "Progress of the install", host.percent ?? 0, 100, `${host.percent}%`),
    tone === "bad"
      ? note("bad", currentStage === "Failed" ? "It has failed." : "It needs you.", currentStage === "Failed" ? sentence(progressInfo) : waits.join(" "))
      : h("p.quiet", {}, joined(sentence(progressInfo.replace(/^\d+%(?: \((.*)\))?$/, "$1")), `since ${time(stageStartTime)}`))));
}

/** @param {Host} host */
function powerCard({ namespace, id, bareMetalHost }) {
  const machine = live.lists.machines.find((it) => it.namespace === namespace && it.name === bareMetalHost && it.agent === id);
  return machine?.bmc && card("Power", h("div.body.stack.tight", {},
    h("div.row.apart", {}, powerBadge(machine), h("div.row", {}, switchButtons(machine, "small"))),
    h("p.minor", {}, machine.bmc),
    machine.error && h("p.alarm", {}, sentence(machine.error))));
}

/** @type {(host: Host, details: Details) => Child} */
const recordCard = (host, { status }) =>
  card("Record", h("div.body", {}, facts({
    Id: h("code", {}, host.id),
    Namespace: host.namespace,
    InfraEnv: host.infraEnv,
    "Last heard": host.contact && `${CONTACTS[host.contact.state]} ${time(host.contact.time)}`,
    Approved: host.isApproved ? "Yes" : "No",
    Role: roleOf(host),
    Pool: host.pool,
    Profile: status.install?.profile,
    Install: status.install && h("code", {}, status.install.id),
  })));
