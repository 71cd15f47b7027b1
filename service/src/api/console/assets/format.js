// Numbers and times for people.

/** @type {(bytes: number, step: number, units: string[]) => string} */
function scaled(bytes, step, units) {
  let [value, unit] = [bytes, 0];
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[unit]}`;
}

/** @type {(bytes: number) => string} As on a disk's label. */
export const diskSize = (bytes) => scaled(bytes, 1000, ["B", "kB", "MB", "GB", "TB", "PB"]);

/** @type {(bytes: number) => string} */
export const memorySize = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** @type {(count: number) => string} */
export const number = (count) => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @type {(time?: string | null) => string} */
export function time(time) {
  const date = new Date(time ?? NaN);
  return Number.isNaN(date.getTime()) ? "" : TIME.format(date);
}

/** A first word that is the name of a field, a host or a disk. */
const NAME = /^([a-z]*[.@/_\dA-Z-]\S*\w|[a-z]+\d|(sd|vd|xvd)[a-z]{1,2}\b)/;

/** @type {[RegExp, string][]} What the Kubernetes API says, and the same for someone who does not use it. */
const API_ERRORS = [
  [/\S+ (?:"[^"]*" )?is forbidden: User "[^"]*" cannot (\w+) resource "(\S+)" in API group "[^"]*"(.*)/, "this token may not $1 $2$3; ask an admin"],
  [/\S+ "[^"]*" is forbidden: /, ""],
  [/Operation cannot be fulfilled on \S+ "([^"]*)".*/, "$1 has changed meanwhile; look at it again"],
  [/\S+ "([^"]*)" not found/, "there is no $1 any more"],
  [/\S+ "([^"]*)" already exists/, "the name $1 is taken"],
  [/\S+ "[^"]*" is invalid: /, ""],
  [/spec\.(\S+): Invalid value: (\S+): spec\.\S+ in body/, "$1 is $2, and"],
];

/** @type {(text: string) => string} A message of the service's, with a capital and with local times. */
export function sentence(text) {
  const plain = API_ERRORS.reduce((text, [theirs, ours]) => text.replace(theirs, ours), text);
  const local = plain.replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (stamp) => time(stamp) || stamp);
  return NAME.test(local) ? local : local.charAt(0).toUpperCase() + local.slice(1);
}

/** @type {(...parts: unknown[]) => string} */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** Puts rack4-9 before rack4-10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
