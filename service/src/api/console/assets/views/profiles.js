// The InstallProfiles.

import { adminButton, deletion, newProfile } from "../dialogs/site-forms.js";
import { h } from "../dom.js";
import { live } from "../feed.js";
import { counted, sentence } from "../format.js";
import { paged } from "./list.js";
import { badge, empty, facts, heading, hidden } from "./parts.js";

export function profilesPage() {
  const { profiles, hosts } = live.lists;
  const top = heading("Profiles", "Each says which system is installed, and how it boots for the first time.", adminButton("New profile…", newProfile));
  if (!profiles.length) return [top, live.overview?.seesEvery.profiles ? empty("No profile yet", "A host needs one to be installed.") : hidden("InstallProfiles")];
  const users = Map.groupBy(hosts, (host) => `${host.namespace}/${host.image?.profile}`);
  const { rows, pager } = paged(profiles);
  const cards = rows.map((it) => profileCard(it, users.get(`${it.namespace}/${it.name}`)?.length ?? 0));
  return [top, h("div.cards", {}, cards), rows.length < profiles.length && pager];
}

/** @type {(profile: Profile, hosts: number) => Child} */
function profileCard(profile, hosts) {
  const { name, problem, objection } = profile;
  const remove = () => deletion("profile", "delete-profile", profile, "No host is changed. Hosts and pools that name it wait until it is made again.");
  return h("section.card", { key: profile.uid, "aria-label": name },
    h("header.row.apart", {}, h("h2", {}, name), problem ? badge("warn", "Not ready") : objection ? badge("bad", "Holds its hosts") : badge("good", "Ready")),
    h("div.body", {}, facts({
      Namespace: profile.namespace,
      Image: profile.file,
      "First boot": profile.firstBoot,
      Resident: profile.hasResident ? "Yes" : "No",
      "Installed on": counted(hosts, "host"),
      State: sentence(problem ?? objection ?? ""),
    })),
    live.overview?.seesMedia && h("footer.row", {}, adminButton("Delete…", remove, "small")));
}
