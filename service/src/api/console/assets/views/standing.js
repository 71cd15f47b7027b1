// A host's standing: its words and its colour.

import { live } from "../feed.js";
import { badge } from "./parts.js";

/**
 * In the order of the filters.
 * @type {Record<Standing, {words: string, tone: import("./parts.js").Tone}>}
 */
export const STANDINGS = {
  Failed: { words: "Failed", tone: "bad" },
  Stuck: { words: "Stuck", tone: "bad" },
  Interrupted: { words: "Interrupted", tone: "bad" },
  Unhealthy: { words: "Unhealthy", tone: "bad" },
  Unapproved: { words: "Needs approval", tone: "warn" },
  Discovering: { words: "Discovering", tone: "idle" },
  Waiting: { words: "Waiting", tone: "warn" },
  Pending: { words: "Installs at next boot", tone: "warn" },
  Recalling: { words: "Recalling", tone: "warn" },
  Installing: { words: "Installing", tone: "busy" },
  Rebooting: { words: "Rebooting", tone: "busy" },
  Installed: { words: "Installed", tone: "good" },
  Maintenance: { words: "In maintenance", tone: "idle" },
  Retiring: { words: "Retiring", tone: "warn" },
  Erasing: { words: "Erasing", tone: "busy" },
  Erased: { words: "Erased", tone: "idle" },
  Offline: { words: "Offline", tone: "idle" },
};

/** @type {(host: Host) => Child} */
export const standingBadge = ({ standing }) => badge(STANDINGS[standing].tone, STANDINGS[standing].words);

/** @type {(host: Host) => boolean} */
export const mayDecide = (host) => live.overview?.mayDecideIn.includes(host.namespace) ?? false;

/** @type {(host: Host) => string} Empty until it has one. */
export const roleOf = ({ role }) => (role === "auto-assign" ? "" : role);
