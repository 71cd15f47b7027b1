// Approving, retrying, reinstalling, retiring and withdrawing. Only the preview that is on the screen can be confirmed.

import { ask, path, refusalOf } from "../api.js";
import { h, valueOf } from "../dom.js";
import { nameOf } from "../feed.js";
import { counted, sentence } from "../format.js";
import { redraw } from "../redraw.js";
import { button, note } from "../views/parts.js";
import { hostRoute } from "../watched-host.js";
import { closeDialog, isDialogOpen, openDialog, toast } from "./frame.js";
import { losesData, outcomeList, summary } from "./proposal.js";
import { overrideFields, wishFields } from "./wishes.js";

/** @type {Record<Action, {verb: string, done: string}>} */
const ACTIONS = {
  approve: { verb: "Approve", done: "Approved" },
  retry: { verb: "Retry", done: "Retrying" },
  reinstall: { verb: "Reinstall", done: "Reinstalling" },
  retire: { verb: "Retire", done: "Retiring" },
  withdraw: { verb: "Withdraw", done: "Withdrew what was asked of" },
};

/** @type {(hosts: Host[]) => Action[]} Those that the service offers for any of `hosts`. */
export const offered = (hosts) =>
  /** @type {Action[]} */ (Object.keys(ACTIONS)).filter((action) => hosts.some((host) => host.actions.includes(action)));

/** @type {(host: Host) => boolean} */
const isAtWork = ({ phase }) => phase === "Installing" || phase === "Erasing";

/** @type {(action: Action, hosts: Host[]) => string} */
export const verbOf = (action, hosts) => (action === "withdraw" && hosts.some(isAtWork) ? "Stop" : ACTIONS[action].verb);

/** A preview shows every host, and nobody reads more. */
export const MAX_HOSTS = 500;

/** How many hosts go in one request. A decision waits for the service to take it up, and shows its progress. */
const BATCH = { previews: 50, decisions: 10 };

/** How long after the last key a field is previewed, in milliseconds. */
const TYPING = 300;

/** @type {(route: keyof typeof BATCH, intent: Intent, chosen: Outcome[], isWanted: () => boolean) => AsyncGenerator<Outcome>} */
async function* send(route, intent, chosen, isWanted) {
  for (const [namespace, all] of Map.groupBy(chosen, ({ host }) => host.namespace)) {
    for (let start = 0; start < all.length && isWanted(); start += BATCH[route]) {
      const some = all.slice(start, start + BATCH[route]);
      const hosts = some.map(({ host, proposal }) => ({ id: host.id, seal: proposal?.seal }));
      /** @type {Omit<Outcome, "host">[]} */
      const answers = await ask(path("namespaces", namespace, route), { intent, hosts });
      yield* answers.map((answer, place) => ({ ...answer, host: some[place].host }));
    }
  }
}

class Decision {
  /** @type {Outcome[] | undefined} The preview; absent while one is being made. */
  outcomes;
  /** @type {Outcome[]} The one before, which stays in sight meanwhile so that the dialog does not jump. */
  outdated = [];
  /** @type {Outcome[] | undefined} The hosts that refused when it was confirmed. */
  refused;
  /** @type {Disk[]} */
  disks = [];
  trouble = "";
  typed = "";
  isStoring = false;
  stored = 0;
  timer = 0;

  /**
   * @param {Action} action
   * @param {Host[]} hosts
   * @param {(done: Host[]) => void} onDone
   */
  constructor(action, hosts, onDone) {
    /** @type {Intent} Replaced at every change, which is how a late answer is told from the present one. */
    this.intent = { action };
    this.hosts = hosts;
    this.onDone = onDone;
  }

  /** @type {import("./wishes.js").Change} */
  change = (change, isTyping) => {
    this.intent = { ...this.intent, ...change };
    this.outdated = this.outcomes ?? this.outdated;
    Object.assign(this, { outcomes: undefined, refused: undefined, trouble: "", typed: "", stored: 0 });
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.preview(), isTyping ? TYPING : 0);
    redraw();
  };

  /** Closing the dialog stops a decision, after the hosts that have been sent. */
  isOpen = () => isDialogOpen(this.content);

  async preview() {
    const { intent, hosts } = this;
    try {
      const outcomes = [];
      if (hosts.length === 1) this.disks = /** @type {Details} */ (await ask(hostRoute(hosts[0]))).disks;
      for await (const outcome of send("previews", intent, hosts.map((host) => ({ host })), this.isOpen)) {
        if (intent !== this.intent) return;
        outcomes.push(outcome);
      }
      this.outcomes = outcomes;
    } catch (error) {
      if (intent === this.intent) this.trouble = `There is no preview: ${refusalOf(error).message}`;
    }
    redraw();
  }

  /** @param {Outcome[]} shown */
  async confirm(shown) {
    /** @type {[Host[], Outcome[]]} */
    const [done, refused] = [[], []];
    this.isStoring = true;
    redraw();
    try {
      for await (const outcome of send("decisions", this.intent, shown, this.isOpen)) {
        if (outcome.refusal) refused.push(outcome);
        else this.stored = done.push(outcome.host);
        redraw();
      }
    } catch (error) {
      this.trouble = `It may be stored in part, so look at the hosts: ${refusalOf(error).message}`;
    }
    Object.assign(this, { isStoring: false, outcomes: undefined, outdated: [], refused });
    this.onDone(done);
    const rest = shown.length - done.length;
    toast([
      done.length > 0 && `${ACTIONS[this.intent.action].done} ${named(done)}.`,
      !this.isOpen() && (this.trouble ? sentence(this.trouble) : rest > 0 && leftOut(rest)),
    ].filter(Boolean).join(" "));
    if (done.length === shown.length) closeDialog(this.content);
    else this.hosts = this.hosts.filter((host) => !done.includes(host));
    redraw();
  }

  /** @returns {import("./frame.js").Content} */
  content = () => {
    const { intent, hosts, outcomes, refused, trouble, isStoring } = this;
    const verb = verbOf(intent.action, hosts);
    const title = `${verb} ${named(hosts)}`;
    if (refused) {
      return {
        title,
        body: [alert(trouble ? sentence(trouble) : leftOut(refused.length)), refused.length > 0 && outcomeList(refused)],
        footer: [button("Close", () => closeDialog(), { key: "cancel" }), this.againButton()],
      };
    }
    const shown = outcomes?.filter(({ proposal }) => proposal) ?? [];
    const proposals = shown.flatMap(({ proposal }) => proposal ?? []);
    const word = intent.action === "retire" ? confirmingWord(proposals) : "";
    const isGrave = proposals.some((proposal) => losesData(proposal) || proposal.power || isAtWork(proposal.host));
    const isUnchosen = intent.action === "retire" && !intent.disks?.length && !intent.allDisks && !shown.length && hosts.every((host) => host.isConnected);
    const listed = isUnchosen ? [] : (outcomes ?? this.outdated);
    const status = isStoring ? `Storing… ${this.stored} of ${shown.length}`
      : outcomes ? (shown.length ? summary(proposals) : isUnchosen ? "Choose the disks to erase." : "Nothing can be done as it stands.") : !trouble && "Working out what would happen…";
    return {
      title,
      body: [
        h("fieldset", { disabled: isStoring }, wishFields(intent, hosts, this.disks, this.change), overrideFields(intent, listed, this.change)),
        trouble ? alert(sentence(trouble)) : listed.length > 0 && h("div", { key: "preview", class: !outcomes && "outdated" }, outcomeList(listed)),
      ],
      footer: [
        word && this.wordField(word),
        h("p", { role: "status" }, status),
        button(isStoring ? "Stop" : "Cancel", () => closeDialog(), { key: "cancel", isOnce: true }),
        trouble
          ? this.againButton()
          : button(shown.length ? `${verb} ${counted(shown.length, "host")}` : verb, () => this.confirm(shown), {
              key: "confirm",
              isOnce: true,
              class: isGrave ? "danger" : "primary",
              disabled: isStoring || !shown.length || asRead(this.typed) !== asRead(word),
            }),
      ],
    };
  };

  /** Not the element that confirms, so that a key that is held down cannot confirm the new preview unread. */
  againButton() {
    return button("Preview again", () => this.change({}), { key: "again" });
  }

  /** @param {string} word */
  wordField(word) {
    const oninput = (/** @type {Event} */ event) => {
      this.typed = valueOf(event);
      redraw();
    };
    return h("div.field", { key: "word" },
      h("label", { for: "confirming-word" }, "This cannot be undone. To confirm, type ", h("code.tag", {}, word)),
      h("input", { id: "confirming-word", autocomplete: "off", spellcheck: "false", value: this.typed, oninput }));
  }
}

/** @type {(hosts: Host[]) => string} */
const named = (hosts) => (hosts.length === 1 ? nameOf(hosts[0]) : counted(hosts.length, "host"));

/** @type {(count: number) => string} */
const leftOut = (count) => `${counted(count, "host")} ${count === 1 ? "was" : "were"} left out.`;

/** @type {(text: string) => string} A page shows several spaces as one. */
const asRead = (text) => text.trim().replaceAll(/\s+/g, " ").toLowerCase();

/** @type {(text: string) => Child} */
const alert = (text) => h("div", { key: "alert", role: "alert" }, note("bad", text));

/** @type {(proposals: Proposal[]) => string} What must be typed before disks are erased for good. */
function confirmingWord(proposals) {
  const disks = proposals.flatMap(({ erases }) => erases).length;
  if (!disks) return "";
  return (proposals.length === 1 && proposals[0].host.serial.trim()) || `erase ${counted(disks, "disk")}`;
}

/** @type {(action: Action, hosts: Host[], onDone?: (done: Host[]) => void) => void} */
export function decide(action, hosts, onDone = () => {}) {
  const decision = new Decision(action, hosts, onDone);
  openDialog(decision.content);
  decision.preview();
}
