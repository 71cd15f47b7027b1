// The InfraEnvs, and their ISOs.

import { toast } from "../dialogs/frame.js";
import { adminButton, changeInfraEnv, deletion, newInfraEnv } from "../dialogs/site-forms.js";
import { h } from "../dom.js";
import { live } from "../feed.js";
import { counted, sentence, time } from "../format.js";
import { searchLink } from "../route.js";
import { paged } from "./list.js";
import { badge, button, empty, facts, heading, hidden } from "./parts.js";

export function infraEnvsPage() {
  const { infraEnvs, hosts } = live.lists;
  const top = heading("InfraEnvs", "Each is a discovery ISO. Whoever has it can enrol hosts.", adminButton("New InfraEnv…", newInfraEnv));
  if (!live.lists.infraEnvs.length && !live.overview?.seesEvery.infraEnvs) return [top, hidden("InfraEnvs")];
  if (!infraEnvs.length) {
    return [top, empty("No InfraEnv yet", "Machines need its ISO to find this service.")];
  }
  const members = Map.groupBy(hosts, (host) => `${host.namespace}/${host.infraEnv}`);
  const { rows, pager } = paged(infraEnvs);
  const cards = rows.map((it) => infraEnvCard(it, members.get(`${it.namespace}/${it.name}`)?.length ?? 0));
  return [top, h("div.cards", {}, cards), rows.length < infraEnvs.length && pager];
}

/** @type {(infraEnv: InfraEnv, hosts: number) => Child} */
function infraEnvCard(infraEnv, hosts) {
  const { uid, namespace, name, image, isoURL } = infraEnv;
  return h("section.card", { key: uid, "aria-label": name },
    h("header.row.apart", {},
      h("h2", {}, name),
      isoURL ? badge("good", "ISO ready") : badge(image ? "bad" : "busy", image ? "No ISO" : "Preparing")),
    h("div.body", {}, facts({
      Namespace: namespace,
      Hosts: h("a", { href: searchLink(`infraenv=${name} namespace=${namespace}`) }, counted(hosts, "host")),
      Installs: profile(infraEnv),
      Approval: infraEnv.approvesByItself ? "Automatic, for blank disks" : "By an operator",
      "ISO made": time(infraEnv.createdTime),
      Problem: image?.status === "False" && h("span.alarm", {}, sentence(image.message)),
    })),
    h("footer.row", {},
      isoURL && (live.overview?.seesMedia ? media(name, isoURL, infraEnv.ipxeURL) : h("span.quiet", {}, "Only an admin's token can download the ISO.")),
      adminButton("Change…", () => changeInfraEnv(infraEnv), ""),
      adminButton("Delete…", () => deletion("InfraEnv", "delete-infraenv", infraEnv, "Its ISO stops working. Its hosts stay as they are."), "")));
}

/** @param {InfraEnv} infraEnv */
function profile({ namespace, profile }) {
  if (!profile) return h("span.quiet", {}, "What an approval or a pool names");
  const found = live.lists.profiles.find((it) => it.namespace === namespace && it.name === profile);
  const problem = found ? found.problem : "there is no such profile, or this token cannot list it";
  return [profile, problem && h("div.minor.alarm", {}, sentence(problem))];
}

/** @type {(name: string, iso: string, ipxe: string | null) => Child} */
function media(name, iso, ipxe) {
  const copy = (/** @type {string} */ url) => () =>
    navigator.clipboard.writeText(url).then(() => toast("The URL is copied."), () => toast(`Copy it from here: ${url}`));
  return [
    // The URL itself is for hosts and BMCs: it may be plain HTTP, or on a network that this browser is not on.
    h("a.button.primary", { href: new URL(iso).pathname, download: `${name}.iso` }, "Download ISO"),
    button("Copy ISO URL", copy(iso)),
    ipxe && button("Copy iPXE URL", copy(ipxe)),
  ];
}
