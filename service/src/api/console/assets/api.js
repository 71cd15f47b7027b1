// Requests to the service.

import { session, signOut } from "./session.js";

/** How long an answer may take, in milliseconds. */
const PATIENCE = 60_000;

export class Refusal extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** @type {(error: unknown) => Refusal} */
export const refusalOf = (error) =>
  error instanceof Refusal ? error : new Refusal(0, "the service does not answer; check that muster serve is running");

/** @type {(...parts: string[]) => string} */
export const path = (...parts) => parts.map(encodeURIComponent).join("/");

/**
 * Gives a successful response, or throws. A token that is refused ends the session.
 * @param {string} route
 * @param {AbortSignal} signal
 * @param {unknown} [body] Makes it a POST.
 */
export async function request(route, signal, body) {
  const { token } = session;
  const response = await fetch(`api/${route}`, {
    headers: { authorization: `Bearer ${token}` },
    signal,
    ...(body === undefined ? {} : { method: "POST", body: JSON.stringify(body) }),
  });
  if (response.ok) return response;
  if (response.status === 401 && token === session.token) {
    signOut(token.startsWith("oidc-") ? "Your sign-in has expired or has been revoked." : "That token is wrong, has expired or has been revoked.");
  }
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer.reason ?? answer.message ?? `the service answered with the status ${response.status}`);
}

/**
 * @template T
 * @param {string} route
 * @param {unknown} [body]
 * @returns {Promise<T>}
 */
export async function ask(route, body, patience = PATIENCE) {
  return (await request(route, AbortSignal.timeout(patience), body)).json();
}

/** @type {(form: string, filled: Filled) => Promise<Answer>} The service gives up on a form before this does. */
export const submit = (form, filled) => ask(path("forms", form), filled, 5 * PATIENCE);

/** @type {(form: string, filled: Filled) => Promise<string>} What a form that only reads has printed. */
export async function outputOf(form, filled) {
  const { output, error } = await submit(form, filled);
  if (error) throw new Refusal(400, error);
  return output;
}
