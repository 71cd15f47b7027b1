// Switching a machine through its BMC. Every switch asks first: even switching on can start an install.

import { ask, path, refusalOf } from "../api.js";
import { h } from "../dom.js";
import { live } from "../feed.js";
import { sentence } from "../format.js";
import { redraw } from "../redraw.js";
import { button, facts, note } from "../views/parts.js";
import { closeDialog, openDialog, toast } from "./frame.js";

/** @type {Record<Switch, string>} */
const VERBS = { on: "Switch on", restart: "Restart", off: "Switch off" };

/** @type {(machine: Machine, style: string) => Child} */
export const switchButtons = (machine, style) =>
  live.overview?.maySwitchIn.includes(machine.namespace) &&
  (machine.switchDeadline
    ? button("Call off", () => callOff(machine), { class: style, "aria-label": `Call off the request for ${machine.name}` })
    : machine.switches.map((way) =>
        button(`${VERBS[way]}…`, () => confirmSwitch(machine, way), { class: style, "aria-label": `${VERBS[way]} ${machine.name}` })));

/** @type {(machine: Machine, way: Switch | null) => Promise<unknown>} */
const send = ({ uid, generation, namespace, name }, way) =>
  ask(path("namespaces", namespace, "machines", name, "power"), { switch: way, uid, generation });

/** @param {Machine} machine */
function callOff(machine) {
  send(machine, null).then(
    () => toast(`The request for ${machine.name} is called off. If the BMC had already taken it, the machine is switched on again.`),
    (error) => toast(`It may not be called off. ${sentence(refusalOf(error).message)}.`, "bad"),
  );
}

/** @type {(machine: Machine, way: Switch) => string} */
function effect({ bootsISO }, way) {
  const shutdown = "An operating system gets two minutes to shut down, and then the power is cut.";
  const iso = "It boots the discovery ISO, and is installed if it is approved or its BareMetalHost approves it.";
  if (way === "off") return `${shutdown} The machine stays off until it is switched on here.`;
  if (way === "on") return bootsISO ? iso : "It boots as its firmware says.";
  return `${shutdown} ${bootsISO ? iso : "It then boots again."}`;
}

/** @type {(machine: Machine, way: Switch) => Child} */
function consequences(machine, way) {
  const host = live.lists.hosts.find((it) => it.namespace === machine.namespace && it.id === machine.agent);
  const isWriting = way !== "on" && (host?.standing === "Installing" || host?.standing === "Erasing");
  return [
    h("p", {}, effect(machine, way)),
    facts({ BMC: machine.bmc, "Boot MAC": machine.mac, Serial: host?.serial, Pool: host?.pool && `${host.pool}; its node is not drained` }),
    isWriting && note("warn", "A disk is being written.", "That is interrupted."),
  ];
}

/** @type {(machine: Machine, way: Switch) => void} */
function confirmSwitch(machine, way) {
  const { uid, generation, name } = machine;
  let isBusy = false;
  /** @type {import("../api.js").Refusal | undefined} */
  let refusal;

  async function confirm() {
    isBusy = true;
    redraw();
    try {
      await send(machine, way);
      closeDialog(content);
      toast(`The BMC of ${name} is being asked.`);
    } catch (error) {
      [isBusy, refusal] = [false, refusalOf(error)];
      redraw();
    }
  }

  const content = () => ({
    title: `${VERBS[way]} ${name}?`,
    isNarrow: true,
    isBusy,
    body: [
      consequences(live.lists.machines.find((it) => it.uid === uid && it.generation === generation) ?? machine, way),
      refusal && h("div", { role: "alert" }, note("bad",
        refusal.status >= 400 && refusal.status < 500 ? "Not switched." : "It may have been switched, so look at the machine.",
        sentence(refusal.message))),
    ],
    footer: [
      button("Cancel", () => closeDialog(), { disabled: isBusy }),
      button(VERBS[way], confirm, { class: way === "on" ? "primary" : "danger", isOnce: true, disabled: isBusy }),
    ],
  });
  openDialog(content);
}
