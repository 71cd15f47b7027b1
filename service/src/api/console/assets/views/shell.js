// What is around every page, and the choice of the page.

import { toastView } from "../dialogs/frame.js";
import { h } from "../dom.js";
import { live } from "../feed.js";
import { number, sentence } from "../format.js";
import { leave } from "../provider.js";
import { route } from "../route.js";
import { auditPage } from "./audit.js";
import { clustersPage } from "./clusters.js";
import { healthPage } from "./health.js";
import { hostPage } from "./host.js";
import { hostsPage } from "./hosts.js";
import { infraEnvsPage } from "./infra-envs.js";
import { machinesPage } from "./machines.js";
import { badge, button, empty, note } from "./parts.js";
import { poolsPage } from "./pools.js";
import { profilesPage } from "./profiles.js";

/** @type {Map<string, {title: string, list?: keyof Lists, view: () => Child}>} */
const PAGES = new Map([
  ["hosts", { title: "Hosts", list: "hosts", view: hostsPage }],
  ["expected", { title: "Expected", list: "machines", view: machinesPage }],
  ["health", { title: "Health", view: healthPage }],
  ["clusters", { title: "Clusters", list: "clusters", view: clustersPage }],
  ["pools", { title: "Pools", list: "pools", view: poolsPage }],
  ["infraenvs", { title: "InfraEnvs", list: "infraEnvs", view: infraEnvsPage }],
  ["profiles", { title: "Profiles", list: "profiles", view: profilesPage }],
  ["audit", { title: "Audit", view: auditPage }],
]);

export const brand = () => h("div.brand", {}, h("img", { src: "logo.svg", alt: "", width: 28, height: 28 }), "Muster");

export function shell() {
  const { overview, trouble, isStale } = live;
  const links = [...PAGES].map(([page, { title, list }]) =>
    h("a", { href: `#/${page}`, "aria-current": page === route().page && "page" },
      title, overview && list && h("span.count", {}, number(live.lists[list].length))));
  return [
    button("Skip to the content", () => document.getElementById("content")?.focus(), { class: "skip" }),
    h("header.top", {}, h("div", {},
      brand(),
      h("nav", { "aria-label": "Main" }, links),
      h("div.row", {},
        overview?.onlyNamespace && h("span.tag", {}, `Namespace ${overview.onlyNamespace}`),
        overview?.isReadOnly && h("span.tag", {}, "Read-only"),
        trouble ? badge("bad", "Not connected") : overview && (isStale ? badge("warn", "Catching up") : badge("good", "Live")),
        overview && h("span.minor.wide", {}, overview.user),
        button("Sign out", leave, { class: "plain small" })))),
    h("main", { id: "content", tabindex: -1 },
      trouble && overview && h("div", { key: "trouble", role: "alert" },
        note("bad", "This page is not live.", `${sentence(trouble)}. It reconnects by itself.`)),
      content()),
    toastView(),
  ];
}

function content() {
  const { page, namespace, name } = route();
  if (!live.overview) {
    return live.trouble
      ? empty("The lists cannot be loaded", `${sentence(live.trouble)}. The console keeps trying.`)
      : h("p.empty.quiet", { role: "status" }, "Loading…");
  }
  if (page === "hosts" && name) return hostPage(namespace, name);
  return PAGES.get(page)?.view() ?? empty("There is no such page", h("a", { href: "#/hosts" }, "Go to the hosts"));
}
