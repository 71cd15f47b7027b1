// Saving text as a file.

import { outputOf, refusalOf } from "./api.js";
import { toast } from "./dialogs/frame.js";
import { sentence } from "./format.js";

/** @type {(name: string, text: string) => void} */
export function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @type {(name: string, form: string, filled: Filled) => Promise<void>} Saves what a form prints. */
export const saveOutput = (name, form, filled) =>
  outputOf(form, filled).then((text) => save(name, text), (error) => toast(`${name} is not saved. ${sentence(refusalOf(error).message)}.`, "bad"));
