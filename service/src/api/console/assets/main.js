// Starts the console, and ties the page to the session, the address and the keyboard.

import { closeDialog, dialogView, showDialog } from "./dialogs/frame.js";
import { draw } from "./dom.js";
import { follow, forgetLists, stopFollowing } from "./feed.js";
import { onKey } from "./keyboard.js";
import { meetProvider, provider } from "./provider.js";
import { drawWith, redraw } from "./redraw.js";
import { route } from "./route.js";
import { session, sessionEvents, takeTokenFromAddress } from "./session.js";
import { forgetLog } from "./views/audit.js";
import { clearSelection } from "./views/hosts.js";
import { shell } from "./views/shell.js";
import { codePage, signInPage } from "./views/sign-in.js";
import { stopWatching } from "./watched-host.js";

/** The page that was drawn last. */
let shown = "";

function paint() {
  draw(document.body, provider.terminalCode ? codePage() : session.token ? [shell(), dialogView()] : signInPage());
  showDialog();
  document.title = [document.querySelector("h1")?.textContent, "Muster"].filter(Boolean).join(" · ");
  const place = session.token ? `/${route().place}` : "sign-in";
  // As after loading a page, the keyboard and a screen reader start at its top.
  if (place !== shown) {
    if (shown || !session.token) document.getElementById(session.token ? "content" : "token")?.focus();
    scrollTo(0, 0);
  }
  shown = place;
}

/** A browser has only six connections to a site for all its tabs, so one that is out of sight gives its feed up. */
function connect() {
  if (session.token && !document.hidden) follow();
  else stopFollowing();
}

function leavePage() {
  closeDialog();
  stopWatching();
  forgetLog();
  redraw();
}

drawWith(paint);
takeTokenFromAddress();
meetProvider();
sessionEvents.addEventListener("change", () => {
  forgetLists();
  clearSelection();
  leavePage();
  connect();
});
addEventListener("hashchange", () => {
  takeTokenFromAddress();
  leavePage();
});
document.addEventListener("visibilitychange", connect);
addEventListener("keydown", onKey);
connect();
redraw();
