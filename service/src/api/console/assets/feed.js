// The live lists, kept as the service's feed tells.

import { Refusal, refusalOf, request } from "./api.js";
import { naturally } from "./format.js";
import { redraw } from "./redraw.js";

/** In milliseconds. The service sends something every ten seconds. */
const [SILENCE, RETRY] = [30_000, 2000];

/** @type {() => Lists} */
const nothing = () => ({ hosts: [], infraEnvs: [], profiles: [], pools: [], machines: [], clusters: [], releases: [] });

export const live = {
  /** Each in order of name. A row is replaced when its object changes, and is never edited. */
  lists: nothing(),
  /** @type {Overview | undefined} Absent until the lists are whole. */
  overview: undefined,
  /** Why the lists are not live. */
  trouble: "",
  /** Whether the lists are from before the feed was last given up. */
  isStale: false,
};

let following = new AbortController();

export function stopFollowing() {
  following.abort();
  live.isStale = true;
  redraw();
}

export function forgetLists() {
  Object.assign(live, { lists: nothing(), overview: undefined, trouble: "" });
}

/** Follows the feed until it is told to stop, through any outage. */
export async function follow() {
  stopFollowing();
  following = new AbortController();
  const { signal } = following;
  while (!signal.aborted) {
    const refusal = await read(signal).catch(refusalOf);
    if (signal.aborted) return;
    // A token that was revoked under way is found out by the next request.
    if (refusal.status === 401) continue;
    live.trouble = refusal.message;
    redraw();
    await new Promise((resume) => setTimeout(resume, RETRY));
  }
}

/** @type {(signal: AbortSignal) => Promise<Refusal>} Reads one response, and gives the reason for its end. */
async function read(signal) {
  /** @type {Map<keyof Lists, Map<string, Named | Host>>} */
  const known = new Map();
  // A new response starts over, so it also replaces the lists that it has nothing for.
  const changed = new Set(/** @type {(keyof Lists)[]} */ (Object.keys(live.lists)));
  for await (const message of messages(signal)) {
    if ("end" in message) return new Refusal(message.end.status, message.end.reason);
    if ("list" in message) {
      const rows = known.get(message.list) ?? new Map();
      for (const [uid, row] of Object.entries(message.rows ?? {})) rows.set(uid, { ...row, uid });
      for (const uid of message.gone ?? []) rows.delete(uid);
      known.set(message.list, rows);
      changed.add(message.list);
      continue;
    }
    for (const list of changed) Reflect.set(live.lists, list, sorted(known.get(list) ?? new Map()));
    changed.clear();
    Object.assign(live, { overview: message.overview ?? live.overview, trouble: "", isStale: false });
    redraw();
  }
  return refusalOf(undefined);
}

/** @type {(row: Named | Host) => string} */
export const nameOf = (row) => ("name" in row ? row.name : row.hostname || row.serial || row.id);

/** @param {Map<string, Named | Host>} rows Left in the new order, so that the next sort has little to do. */
function sorted(rows) {
  const list = [...rows.values()].sort((a, b) => naturally(nameOf(a), nameOf(b)) || naturally(a.uid, b.uid));
  rows.clear();
  for (const row of list) rows.set(row.uid, row);
  return list;
}

/** @type {(signal: AbortSignal) => AsyncGenerator<Message>} */
async function* messages(signal) {
  const silent = new AbortController();
  const wait = () => setTimeout(() => silent.abort(), SILENCE);
  let [timer, rest] = [wait(), ""];
  try {
    const response = await request("feed", AbortSignal.any([signal, silent.signal]));
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece; (piece = (await reader?.read())?.value) !== undefined && !signal.aborted; ) {
      clearTimeout(timer);
      timer = wait();
      const lines = (rest + piece).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) yield JSON.parse(line);
    }
  } finally {
    clearTimeout(timer);
    silent.abort();
  }
}
