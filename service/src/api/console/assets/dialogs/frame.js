// The one dialog that can be open, and the short message that follows it.

import { h } from "../dom.js";
import { redraw } from "../redraw.js";

/** How long a message stays, in milliseconds. */
const TOAST = 8000;

/** @typedef {{title: string, body: Child, footer: Child, isNarrow?: boolean, isBusy?: boolean}} Content */

/** @type {(() => Content) | undefined} */
let open;
let [message, tone, timer] = ["", "good", 0];

/** @param {() => Content} [only] */
export const isDialogOpen = (only = open) => open !== undefined && only === open;

/** @param {() => Content} content Asked again at every drawing. */
export function openDialog(content) {
  open = content;
  redraw();
}

/** @param {() => Content} [only] Spares a dialog that was opened since this one. */
export function closeDialog(only = open) {
  if (!open || only !== open) return;
  open = undefined;
  // This gives the focus back to the control that opened it, which may be about to go.
  document.querySelector("dialog")?.close();
  redraw();
  setTimeout(() => {
    if (document.activeElement === document.body) document.getElementById("content")?.focus({ preventScroll: true });
  });
}

export function dialogView() {
  const content = open;
  if (!content) return null;
  const { title, body, footer, isNarrow, isBusy } = content();
  const props = {
    class: isNarrow && "narrow",
    "aria-labelledby": "dialog-title",
    oncancel: (/** @type {Event} */ event) => {
      if (isBusy) event.preventDefault();
    },
    onclose: () => closeDialog(content),
  };
  // The body takes the first focus, so that the keys scroll it and a stray Enter confirms nothing.
  return h("dialog.card", props,
    h("header", {}, h("h2", { id: "dialog-title" }, title)),
    h("div.body.stack", { id: "dialog-body", role: "group", "aria-labelledby": "dialog-title", tabindex: 0, autofocus: true }, body),
    h("footer.row", {}, footer));
}

/** Shows the dialog, once it is drawn. */
export function showDialog() {
  const dialog = document.querySelector("dialog");
  if (dialog && !dialog.open) dialog.showModal();
  // The control that had the focus has gone.
  if (document.activeElement === document.body) document.getElementById("dialog-body")?.focus();
}

/** @param {string} text */
export function toast(text, kind = "good") {
  [message, tone] = [text, kind];
  clearTimeout(timer);
  if (text) timer = setTimeout(toast, TOAST, "");
  redraw();
}

export const toastView = () => h("div", { key: "toast", role: "status" }, message && h("p.note.toast", { class: tone }, message));
