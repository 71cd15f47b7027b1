// A host's standing: its words, its colour, and what can be decided in it.

import { live } from "../feed.js";
import { badge } from "./parts.js";

/**
 * In the order of the filters.
 * @type {Record<Standing, {words: string, tone: import("./parts.js").Tone, actions: Action[]}>}
 */
export const STANDINGS = {
  Failed: { words: "Failed", tone: "bad", actions: ["retry", "reinstall", "retire"] },
  Stuck: { words: "Stuck", tone: "bad", actions: ["reinstall", "retire"] },
  Unapproved: { words: "Needs approval", tone: "warn", actions: ["approve", "retire"] },
  Discovering: { words: "Discovering", tone: "idle", actions: [] },
  Waiting: { words: "Waiting", tone: "warn", actions: ["approve", "retire"] },
  Installing: { words: "Installing", tone: "busy", actions: [] },
  Rebooting: { words: "Rebooting", tone: "busy", actions: ["reinstall", "retire"] },
  Installed: { words: "Installed", tone: "good", actions: ["reinstall", "retire"] },
  Erasing: { words: "Erasing", tone: "busy", actions: [] },
  Erased: { words: "Erased", tone: "idle", actions: ["approve", "retire"] },
  Offline: { words: "Offline", tone: "idle", actions: ["approve", "retire"] },
};

/** @type {(host: Host) => Child} */
export const standingBadge = ({ standing }) => badge(STANDINGS[standing].tone, STANDINGS[standing].words);

/** @type {(host: Host) => boolean} */
export const mayDecide = (host) => live.overview?.mayDecideIn.includes(host.namespace) ?? false;

/** @type {(host: Host) => string} Empty until it has one. */
export const roleOf = ({ role }) => (role === "auto-assign" ? "" : role);
