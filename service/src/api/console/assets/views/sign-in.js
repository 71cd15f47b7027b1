// The page for whoever has given no token.

import { h } from "../dom.js";
import { sentence } from "../format.js";
import { goToProvider, provider } from "../provider.js";
import { session, signIn } from "../session.js";
import { button, note } from "./parts.js";
import { brand } from "./shell.js";

/** @param {Event} event */
function submit(event) {
  event.preventDefault();
  const field = document.getElementById("token");
  if (field instanceof HTMLTextAreaElement) signIn(field.value);
}

export const signInPage = () =>
  h("main.sign-in", { key: "sign-in" },
    brand(),
    h("form.card.stack", { onsubmit: submit },
      h("h1", {}, "Sign in"),
      session.complaint && h("div", { key: "complaint", role: "alert" }, note("bad", "Not signed in.", sentence(session.complaint))),
      provider.name && button(`Continue with ${provider.name}`, goToProvider, { class: "primary" }),
      h("div.field", {},
        h("label", { for: "token" }, "Token or kubeconfig"),
        h("textarea.mono", {
          id: "token",
          rows: 4,
          required: true,
          placeholder: "Paste it here",
          autocomplete: "off",
          spellcheck: "false",
          "aria-describedby": "token-hint",
          onkeydown: (/** @type {KeyboardEvent} */ event) => {
            if (event.key === "Enter" && !event.shiftKey) submit(event);
          },
        }),
        h("p.minor", { id: "token-hint" }, "Only the token is sent. It is kept in this tab until you close it.")),
      h("button", { type: "submit", class: !provider.name && "primary" }, "Sign in")),
    h("p.quiet", {}, "Or run ", h("code.tag", {}, "muster console --sign-in"), ", which prints a link that signs you in."));

export const codePage = () =>
  h("main.sign-in", { key: "code" },
    brand(),
    h("div.card.stack", {},
      h("h1", {}, "Your code"),
      h("p", {}, "Paste this into your own terminal, where ", h("code", {}, "muster login"), " waits for it. Give it to nobody who asks for it."),
      h("code.command", {}, provider.terminalCode)));
