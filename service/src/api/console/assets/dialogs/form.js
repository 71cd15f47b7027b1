// A dialog that fills in a command of `muster`, and shows its preview if it has one.

import { Refusal, refusalOf, submit } from "../api.js";
import { h, valueOf } from "../dom.js";
import { sentence } from "../format.js";
import { redraw } from "../redraw.js";
import { button, note } from "../views/parts.js";
import { closeDialog, openDialog } from "./frame.js";
import { printed } from "./printed.js";

/** As the service takes. */
const MAX_FILE = 8 << 20;

/** @type {(file: Blob) => Promise<string>} */
const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Refusal(400, "the file has changed since you chose it; choose it again"));
    if (file.size > MAX_FILE) return reject(new Refusal(413, "the file is larger than 8 MiB; split it"));
    reader.readAsDataURL(file);
  });

/** @param {Form} form */
export function openForm(form) {
  const all = form.fields ?? [];
  /** @type {Values} */
  const values = Object.fromEntries(all.map(({ name, value }) => [name, value ?? ""]));
  /** The others follow their first option, which may depend on another field. */
  const chosen = new Set(all.filter(({ value }) => value !== undefined).map(({ name }) => name));
  /** @type {Map<string, File>} A browser refuses to read one that has changed since it was chosen. */
  const uploads = new Map();
  /** @type {Answer | undefined} One that ends in a question. */
  let preview;
  let [isBusy, trouble, remarks, hasChanged] = [false, "", "", false];

  function shown() {
    return all.filter(({ name, options, when }) => {
      const choices = options?.(values).map(([value]) => value);
      if (choices && !(chosen.has(name) && choices.includes(values[name]))) values[name] = choices[0] ?? "";
      return when ? when(values) : true;
    });
  }

  /** The commands name flags, and other commands. */
  function reworded(/** @type {string} */ text) {
    const label = (/** @type {string} */ flag) => all.find(({ name }) => name === flag)?.label;
    return text
      .replaceAll(/'<[A-Z_]+>'/g, `“${label("operand")}”`)
      .replaceAll(/'?--([a-z-]+)(?: <\S+>)?'?/g, (whole, flag) => (label(flag) ? `“${label(flag)}”` : whole));
  }

  async function filled() {
    const { namespace, flags = [], operands = [] } = form.fixed?.(values) ?? {};
    /** @type {NonNullable<Filled["files"]>} */
    const files = {};
    for (const { name, label, kind } of shown()) {
      const value = kind === "password" ? values[name] : values[name].trim();
      if (!value || name === "namespace" || name.startsWith(".")) continue;
      if (kind === "file") files[name === "operand" ? "" : name] = { name: value, data: await base64(uploads.get(name) ?? new Blob()) };
      else if (kind === "password" || kind === "text-file") files[name] = { name: `“${label}”`, data: await base64(new Blob([value])) };
      else if (name === "operand") operands.push(value);
      else if (kind === "tick") flags.push([name, null]);
      else for (const word of kind === "words" ? value.split(/[\s,]+/).filter(Boolean) : [value]) flags.push([name, word]);
    }
    return { namespace: namespace ?? values.namespace?.trim(), flags, operands, files };
  }

  async function send() {
    const lacking = shown().find(({ name, isRequired }) => isRequired && !values[name].trim());
    trouble = lacking ? `“${lacking.label}” is needed` : "";
    isBusy = !lacking;
    redraw();
    if (lacking) return document.getElementById(`field-${lacking.name}`)?.focus();
    try {
      const answer = await submit(form.name, { ...(await filled()), agreed: preview?.seal ?? undefined });
      hasChanged = Boolean(preview) && answer.question?.split(" ")[0] === preview?.question?.split(" ")[0];
      [preview, trouble, remarks] = [answer.question ? answer : undefined, answer.error ?? "", answer.remarks];
      if (!answer.question && !answer.error) {
        closeDialog(content);
        form.done(values, answer.output);
      }
    } catch (error) {
      const { status, message } = refusalOf(error);
      trouble = status >= 400 && status < 500 ? message : `${message}. It may have been done, so look before you try again`;
    }
    isBusy = false;
    redraw();
  }

  /** @type {(name: string, event: Event) => void} */
  function choose(name, event) {
    const input = /** @type {HTMLInputElement} */ (event.target);
    const file = input.files?.[0];
    if (file) uploads.set(name, file);
    [values[name], trouble] = [file?.name ?? values[name], ""];
    // The same file can then be chosen again, once it is corrected.
    input.value = "";
    redraw();
  }

  /** @param {Field} field */
  function control({ name, label, kind, hint, options }) {
    const [id, value] = [`field-${name}`, values[name]];
    const set = (/** @type {string} */ to) => {
      values[name] = to;
      chosen.add(name);
      redraw();
    };
    const oninput = (/** @type {Event} */ event) => set(valueOf(event));
    if (kind === "tick") {
      const box = h("input", { id, type: "checkbox", checked: Boolean(value), onchange: () => set(value ? "" : "on") });
      return h("div.field", { key: name }, h("label.choice", {}, box, h("span", {}, label)), hint && h("p.minor", {}, hint));
    }
    const props = { id, value, oninput, autocomplete: kind === "password" ? "new-password" : "off", spellcheck: "false", "aria-describedby": hint && `${id}-hint` };
    const choices = options?.(values);
    return h("div.field", { key: name },
      h("label", { for: id }, label),
      choices ? h("select", props, (choices.length ? choices : [["", "There is none yet"]]).map(([value, words = value]) => h("option", { key: value, value }, words)))
        : kind === "file" ? h("div.row.upload", {},
            h("input", { id, type: "file", onchange: (/** @type {Event} */ event) => choose(name, event) }),
            h("span.quiet", {}, value || "No file is chosen"))
        : kind === "text-file" ? h("textarea.mono", { ...props, rows: 3 })
        : h("input", { ...props, type: kind === "password" ? kind : "text", inputmode: kind === "number" && "numeric" }),
      hint && h("p.minor", { id: `${id}-hint` }, hint));
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Enter" && !isBusy && /** @type {Element} */ (event.target).matches("input:not([type=file])")) send();
  }

  function back() {
    [preview, trouble, remarks] = [undefined, "", ""];
    redraw();
  }

  const content = () => ({
    title: form.title,
    isNarrow: !preview && !trouble.includes("\n"),
    isBusy,
    body: [
      preview && hasChanged && note("warn", "Nothing was done.", "This has changed since you saw it. Read it again."),
      remarks.match(/.+/g)?.map((line) => note("idle", "Notice.", sentence(reworded(line.replace(/^notice: /, ""))))),
      preview ? printed(reworded(preview.output)) : [form.about && h("p", {}, form.about), h("fieldset", { disabled: isBusy, onkeydown }, shown().map(control))],
    ],
    footer: [
      trouble && h("div.trouble", { key: "trouble", role: "alert" }, note("bad", "Not done.", sentence(reworded(trouble)))),
      h("p", { role: "status" }, isBusy ? "Working. This cannot be stopped." : preview?.question?.replace(/ at https:\S+\?$/, "?")),
      preview && all.length > 0 && button("Back", back, { disabled: isBusy }),
      button("Cancel", () => closeDialog(), { disabled: isBusy }),
      preview
        ? button(preview.question?.startsWith("Restart") ? "Restart" : "Confirm", send, { class: "danger", isOnce: true, disabled: isBusy })
        : button(form.verb, send, { class: form.isDangerous ? "danger" : "primary", isOnce: true, disabled: isBusy }),
    ],
  });
  openDialog(content);
}
