// What a command has printed, as tables and paragraphs.

import { h } from "../dom.js";
import { sentence } from "../format.js";
import { table } from "../views/parts.js";

/** A table's head, as the commands print it. */
const HEAD = /^[A-Z][A-Z ]* {3}[A-Z ]+$/;

/** @type {(head: string[], rows: string[][]) => Child} */
const tableOf = (head, rows) =>
  h("div.card", {}, table(head.map((name) => [name]), rows.map((cells) => h("tr", {}, head.map((_, place) => h("td", {}, cells[place]))))));

/** @type {(lines: string[], test: (line: string) => boolean) => string[]} Takes the lines that pass from the start. */
function takeWhile(lines, test) {
  const end = lines.findIndex((line) => !test(line));
  return lines.splice(0, end < 0 ? lines.length : end);
}

/** @param {string} output */
export function printed(output) {
  const lines = output.split("\n").filter((line) => line.trim());
  /** @type {Child[]} */
  const parts = [];
  while (lines.length) {
    const added = takeWhile(lines, (line) => line.startsWith("+ "));
    if (added.length) {
      parts.push(tableOf(["New host", "MAC", "Role", "BMC", "Disk"], added.map((line) => line.slice(2).split("  "))));
      continue;
    }
    const first = lines.shift() ?? "";
    if (HEAD.test(first)) {
      const starts = [...first.matchAll(/(?<=^| {3})\S/g)].map((match) => match.index);
      const cells = (/** @type {string} */ line) => starts.map((start, place) => [...line].slice(start, starts[place + 1]).join("").trim());
      const head = cells(first).map((name) => (name.length > 3 ? sentence(name.toLowerCase()) : name));
      parts.push(tableOf(head, takeWhile(lines, (line) => line.includes("   ")).map(cells)));
    } else {
      const details = takeWhile(lines, (line) => line.startsWith("  ")).map((line) => h("div.minor", {}, line.trim()));
      parts.push(h("div", { class: /INSTALLED|THEIR|shuts them down|to reimage/.test(first) && "note warn" }, first.replace(/^~ /, "Changes to "), details));
    }
  }
  return parts;
}
