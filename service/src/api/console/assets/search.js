// Finding hosts and machines by anything that is written on them or known of them.

/** @type {WeakMap<object, {text: string, macs: string, exact: string[]}>} */
const indexes = new WeakMap();

/** @type {(mac: string) => string} */
const digits = (mac) => mac.replace(/[:.\s-]/g, "");

/** @param {Host | Machine} row */
function index(row) {
  const [words, macs, exact] =
    "macs" in row
      ? [
          [row.hostname, row.serial, row.id, row.model, row.role, row.bareMetalHost, ...row.addresses, ...row.switchPorts, ...row.diskSerials],
          row.macs,
          [`infraenv=${row.infraEnv}`, `pool=${row.pool ?? ""}`, ...(row.pool ? [`pool=${row.poolNamespace}/${row.pool}`] : [])],
        ]
      : [[row.name, row.serial, row.bmc], [row.mac ?? ""], /** @type {string[]} */ ([])];
  exact.push(...Object.entries(row.labels).map((label) => label.join("=")));
  const values = exact.map((pair) => pair.slice(pair.indexOf("=") + 1));
  return {
    text: [...words, ...macs, ...values, row.namespace].join("\n").toLowerCase(),
    macs: macs.map(digits).join("\n").toLowerCase(),
    exact: [...exact, `namespace=${row.namespace}`].map((pair) => pair.toLowerCase()),
  };
}

/** A MAC address or a part of one, unless it reads as an IPv4 address. */
const MAC = /^(?!(\d{1,3}\.)+\d{0,3}$)[\da-f]{2}([:.-]?[\da-f]{2}){1,5}$/;

/**
 * The rows that have every word of `search`. `key=value` must match a whole label, whose prefix may be left out.
 * @template {Host | Machine} Row
 * @param {Row[]} rows
 * @param {string} search
 */
export function matching(rows, search) {
  const text = search.trim().toLowerCase();
  if (!text) return rows;
  const words = /^[\da-f]{2}( [\da-f]{2}){5}$/.test(text) ? [digits(text)] : text.split(/\s+/);
  const tests = words.map((word) => {
    const mac = MAC.test(word) && digits(word);
    return (/** @type {ReturnType<typeof index>} */ { text, macs, exact }) =>
      word.includes("=")
        ? exact.some((pair) => pair === word || pair.endsWith(`/${word}`))
        : text.includes(word) || (mac && macs.includes(mac));
  });
  return rows.filter((row) => {
    const known = indexes.get(row) ?? index(row);
    indexes.set(row, known);
    return tests.every((test) => test(known));
  });
}
