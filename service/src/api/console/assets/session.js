// The operator's token. It is kept for this tab alone, and is in no cookie, so no other site can have it sent.

const KEY = "muster-token";

export const session = {
  token: sessionStorage.getItem(KEY) ?? "",
  /** Why the last token was given up. */
  complaint: "",
};

/** Fires `change` at every sign-in and sign-out. */
export const sessionEvents = new EventTarget();

/** @type {(token: string, complaint: string) => void} */
function change(token, complaint) {
  Object.assign(session, { token, complaint });
  if (token) sessionStorage.setItem(KEY, token);
  else sessionStorage.removeItem(KEY);
  sessionEvents.dispatchEvent(new Event("change"));
}

export function signOut(complaint = "") {
  change("", complaint);
}

/** @param {string} pasted A token, or a kubeconfig in YAML or JSON. */
export function signIn(pasted) {
  // As it is copied from a header, from a configuration, or with the link that `muster console` prints.
  const text = pasted.trim().replace(/^(authorization:\s*)?bearer\s+/i, "").replace(/^https?:\S*#token=/, "").replace(/^(["'])(\S+)\1$/, "$2");
  const found = [...text.matchAll(/(?:^|[\s{,"'])token["']?\s*:\s*["']?([\w.~+/=-]+)/g)].map((match) => match[1]);
  const tokens = new Set(/^[\w.~+/=-]+$/.test(text) ? [text] : found);
  // A guess could hand this service the token of another cluster.
  if (tokens.size > 1) return signOut("That kubeconfig has several tokens. Paste only the one for Muster.");
  const [token] = tokens;
  if (token) return change(token, "");
  signOut("There is no token in that. A browser cannot use a client certificate or a login plugin; paste a token.");
}

/** Signs in by `#token=…`, and takes that out of the address and the tab's history. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname);
  signIn(token ?? "");
}
