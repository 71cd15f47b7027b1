// What is heard of a host after its install.

import { h } from "../dom.js";
import { joined, sentence, time } from "../format.js";
import { badge, card, facts } from "./parts.js";

/** @type {Record<Health, import("./parts.js").Tone>} */
const TONES = { Healthy: "good", Unhealthy: "bad", Unknown: "idle" };

/** @type {(host: Host) => Child} */
export function healthCard({ findings, image, kernel, maintenance }) {
  const age = image?.isUpToDate === false ? "outdated" : image?.isUpToDate && "up to date";
  return (image || maintenance) && card("Health", h("div.body.stack.tight", {},
    findings.map(({ health, message, since }) =>
      h("p", {}, badge(TONES[health], health), " ", joined(sentence(message), `since ${time(since)}`))),
    facts({
      Maintenance: maintenance && joined(maintenance.reason, `since ${time(maintenance.since)}`),
      Image: image && joined(image.profile, age),
      Kernel: kernel,
      "BMC's log": findings.find(({ logEntry }) => logEntry)?.logEntry,
    })));
}
