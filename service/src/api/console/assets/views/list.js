// Searching and paging, for the lists that can be long.

import { h, valueOf } from "../dom.js";
import { number } from "../format.js";
import { route, setQuery } from "../route.js";
import { button, empty } from "./parts.js";

const PAGE = 50;

/** @type {(label: string, placeholder: string) => Child} */
export const searchBox = (label, placeholder) =>
  h("div.search", { role: "search" },
    h("input", {
      id: "search",
      type: "search",
      "aria-label": label,
      "aria-keyshortcuts": "/",
      placeholder,
      maxlength: 200,
      autocomplete: "off",
      spellcheck: "false",
      value: route().query.get("search") ?? "",
      oninput: (/** @type {Event} */ event) => setQuery({ search: valueOf(event) }),
    }));

/** @type {(value: string, words: string, count: number, tone?: string) => Child} One of a row of filters. */
export function filter(value, words, count, tone) {
  const isOn = (route().query.get("only") ?? "") === value;
  const props = { key: value, type: "button", "aria-pressed": String(isOn), onclick: () => setQuery({ only: isOn ? "" : value }) };
  const content = [tone && h(`span.dot.${tone}`), words, " ", h("span.count", {}, number(count))];
  return (count > 0 || isOn || !value) && h("button.filter", props, content);
}

/** @type {(name: string, label: string, unset: string, options: string[][]) => Child} A choice that is kept in the address. */
export const picker = (name, label, unset, options) =>
  h("select.picker", {
    key: name,
    "aria-label": label,
    value: route().query.get(name) ?? "",
    onchange: (/** @type {Event} */ event) => setQuery({ [name]: valueOf(event) }),
  }, [["", unset], ...options].map(([value, words = value]) => h("option", { key: value, value }, words)));

/** @type {(what: string) => Child} */
export const noMatch = (what) =>
  empty(`No ${what} matches`, "Every word of a search must be found. A label is written as rack=r40.",
    button("Clear the search and the filter", () => {
      setQuery(Object.fromEntries([...route().query.keys()].filter((name) => name !== "sort").map((name) => [name, ""])));
      document.getElementById("search")?.focus();
    }));

/**
 * The rows of the page that the address asks for, and the controls that lead to the others.
 * @template Row
 * @param {Row[]} all
 */
export function paged(all) {
  const last = Math.ceil(all.length / PAGE);
  const page = Math.max(1, Math.min(last, Math.trunc(Number(route().query.get("page"))) || 1));
  const rows = all.slice((page - 1) * PAGE, page * PAGE);
  const go = (/** @type {string} */ text, /** @type {number} */ to) =>
    button(text, () => setQuery({ page: String(to) }), { class: "small", disabled: to === page || to < 1 || to > last });
  const first = (page - 1) * PAGE + 1;
  const pager = h("footer.row.apart", {},
    h("span.minor", { role: "status" }, `${number(first)}–${number(first + rows.length - 1)} of ${number(all.length)}`),
    last > 1 && h("nav.row", { "aria-label": "Pages" }, go("First", 1), go("Previous", page - 1), go("Next", page + 1), go("Last", last)));
  return { rows, pager };
}
