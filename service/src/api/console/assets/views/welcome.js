// What to do next, for a site that has no hosts yet.

import { adminButton, newInfraEnv, newProfile, rackList } from "../dialogs/site-forms.js";
import { h } from "../dom.js";
import { live } from "../feed.js";
import { badge, empty } from "./parts.js";

export function welcome() {
  const [[profile], [infraEnv]] = [live.lists.profiles, live.lists.infraEnvs];
  if (!infraEnv && !live.overview?.seesEveryHost && !live.overview?.onlyNamespace) {
    return empty("No hosts that this token may see", "The cluster's RBAC must let it list Agents, in all namespaces or in some.");
  }
  /** @type {(text: Child, action: Child) => Child} */
  const step = (text, action) => h("li.row.apart", {}, h("span", {}, text), action);
  return empty(
    "No hosts yet",
    "A machine appears here as soon as it boots a discovery ISO. Nothing is written to it until it is approved.",
    h("ol.steps", {},
      step("1. Say which system to install.", profile ? badge("good", "Done") : adminButton("New profile…", newProfile)),
      step("2. Make an InfraEnv, which is a discovery ISO.", infraEnv ? badge("good", "Done") : adminButton("New InfraEnv…", newInfraEnv, profile ? "primary" : "")),
      step("3. Boot a machine from the ISO, or have Muster boot a rack.", infraEnv && h("div.row", {},
        h("a.button", { href: "#/infraenvs" }, "Get the ISO"), adminButton("Import a rack list…", rackList)))),
    !live.overview?.seesMedia && h("p", {}, "These steps need an admin."),
  );
}
