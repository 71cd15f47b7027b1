// The small things that every page uses.

import { h } from "../dom.js";

/** @typedef {"good" | "busy" | "warn" | "bad" | "idle"} Tone */

/** @type {(tone: Tone, text: string) => Child} */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/** @type {(tone: Tone, title: string, ...text: Child[]) => Child} */
export const note = (tone, title, ...text) => h(`div.note.${tone}`, {}, h("strong", {}, title), " ", text);

/** @type {(texts: string[]) => Child} */
export const reasons = (texts) => texts.length > 0 && h("ul.reasons", {}, texts.map((text) => h("li", {}, text)));

/** @type {(tone: Tone, label: string, value: number, max: number, text: string) => Child} */
export const meter = (tone, label, value, max, text) =>
  h(`div.meter.${tone}`, {}, h("progress", { "aria-label": label, max: max || 1, value }), h("span.minor", {}, text));

/** @type {(title: string, ...content: Child[]) => Child} */
export const card = (title, ...content) =>
  h("section.card", { key: title, "aria-label": title }, h("header", {}, h("h2", {}, title)), content);

/** @type {(title: string, text: Child, ...more: Child[]) => Child} */
export const empty = (title, text, ...more) => h("div.card.empty", {}, h("h2", {}, title), h("p", {}, text), more);

/** @type {(kind: string) => Child} In place of an empty list, where there may be more than the token sees. */
export const hidden = (kind) => empty(`No ${kind} that this token may see`, `It may not list ${kind} in every namespace, so there may be some.`);

/** @type {(title: string, text: Child, ...beside: Child[]) => Child} */
export const heading = (title, text, ...beside) =>
  h("div.row.apart", { key: "heading" }, h("div", {}, h("h1", {}, title), h("p.quiet", {}, text)), beside);

/** @type {(facts: Record<string, Child>) => Child} Those without a value are left out. */
export const facts = (facts) =>
  h("dl.facts", {}, Object.entries(facts).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]));

/** @type {(columns: [name: Child, style?: string][], rows: Child[]) => Child} */
export function table(columns, rows) {
  const head = columns.map(([name, style]) => h("th", { scope: "col", class: style }, name));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));
}

/**
 * One that is disabled keeps the focus, so that the keyboard does not lose its place.
 * @param {string} text
 * @param {() => unknown} act
 * @param {import("../dom.js").Props & {disabled?: boolean, isOnce?: boolean}} [props]
 */
export function button(text, act, { disabled, isOnce, ...props } = {}) {
  // What is under the pointer after the first click of two has not been read.
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (!disabled && !(isOnce && event.detail > 1)) act();
  };
  return h("button", { key: text, type: "button", "aria-disabled": disabled && "true", onclick, ...props }, text);
}
