// Signing in through the site's OpenID Connect provider.

import { redraw } from "./redraw.js";
import { session, signIn, signOut } from "./session.js";

const [KEY, ROUTE] = ["muster-sign-in", "../api/muster/v1/sign-in"];

export const provider = {
  /** Empty if the site has none. */
  name: "",
  /** For a sign-in that `muster login` has begun. */
  terminalCode: "",
};

/** @type {(step?: Record<string, string>) => Promise<Record<string, string>>} */
async function ask(step) {
  const body = step && JSON.stringify({ ...step, back: location.origin + location.pathname });
  const response = await fetch(ROUTE, { method: body ? "POST" : "GET", body });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.reason);
  return answer;
}

/** @type {(error: Error) => void} */
const fail = (error) => signOut(error instanceof TypeError ? "The service does not answer." : error.message);

/** @type {(bytes: Uint8Array) => string} */
const base64url = (bytes) => btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

/** Ends a sign-in for good. A token that was pasted is only forgotten. */
export function leave() {
  const headers = { authorization: `Bearer ${session.token}` };
  if (provider.name) fetch(ROUTE, { method: "DELETE", headers, keepalive: true }).catch(() => {});
  signOut();
}

export async function goToProvider() {
  const [state, verifier] = [16, 32].map((length) => base64url(crypto.getRandomValues(new Uint8Array(length))));
  const challenge = base64url(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier))));
  sessionStorage.setItem(KEY, JSON.stringify({ state, verifier, place: location.hash }));
  await ask({ state, challenge }).then(({ url }) => location.assign(url), fail);
}

/** Learns whether there is a provider, and takes up its answer if the browser has just come back from it. */
export function meetProvider() {
  ask().then((answer) => (provider.name = answer.provider ?? ""), () => {}).then(redraw);
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const [begun, code] = [JSON.parse(sessionStorage.getItem(KEY) ?? "{}"), answer.get("code")];
  sessionStorage.removeItem(KEY);
  history.replaceState(null, "", location.pathname + (begun.place ?? ""));
  if (code && answer.get("state") === "terminal") provider.terminalCode = code;
  // Anyone can send a link, and it must neither sign this tab in as them nor sign it out.
  else if (answer.get("state") !== begun.state) return;
  else if (code) ask({ code, verifier: begun.verifier }).then(({ token }) => signIn(token), fail);
  else signOut(`The provider refuses: ${answer.get("error_description") ?? answer.get("error")}.`);
}
