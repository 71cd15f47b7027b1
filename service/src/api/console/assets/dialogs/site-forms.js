// The forms for what a site is made of: profiles, InfraEnvs and rack lists.

import { live } from "../feed.js";
import { button } from "../views/parts.js";
import { openForm } from "./form.js";
import { toast } from "./frame.js";

/** Those that `muster profile create --os` knows. */
const SYSTEMS = ["debian-13", "debian-12", "ubuntu-24.04", "ubuntu-22.04", "rocky-10", "rocky-9", "alma-10", "alma-9", "fedora-coreos", "flatcar"];

/** @type {(text: string, form: () => Form, style?: string) => Child} For what only an admin may do. A cluster says so only when it is tried. */
export const adminButton = (text, form, style = "primary") => live.overview?.seesMedia && button(text, () => openForm(form()), { class: style });

/** @type {Field} */
export const NAME = { name: "operand", label: "Name", isRequired: true, hint: "Lower-case letters, digits and hyphens." };

/** @type {() => Field} It begins as the namespace that is already in use. */
export function namespaceField() {
  const [known] = [...live.lists.infraEnvs, ...live.lists.profiles];
  return { name: "namespace", label: "Namespace", value: known?.namespace ?? live.overview?.home, isRequired: true, when: () => !live.overview?.onlyNamespace };
}

/** @type {(list: "profiles" | "infraEnvs", namespace: string) => string[][]} */
export const namesIn = (list, namespace) => live.lists[list].filter((it) => it.namespace === namespace.trim()).map((it) => [it.name]);

/** @type {(kind: string, form: string, object: Named, about: string) => Form} */
export const deletion = (kind, form, { namespace, name }, about) => ({
  name: form,
  title: `Delete the ${kind} ${name}?`,
  verb: "Delete",
  about,
  isDangerous: true,
  fixed: () => ({ namespace, operands: [name] }),
  done: () => toast(`The ${kind} ${name} is deleted.`),
});

/** @type {() => Form} */
export const newProfile = () => ({
  name: "create-profile",
  title: "New profile",
  verb: "Create",
  about: "A profile says which system is installed. The service fetches its image once, and checks it.",
  fields: [
    NAME,
    namespaceField(),
    { name: "os", label: "System", options: () => [...SYSTEMS.map((name) => [name]), ["", "An image of my own"]] },
    { name: "image", label: "Image URL", hint: "A whole-disk image, at an http, https or oci address.", isRequired: true, when: (it) => !it.os },
    { name: "checksum", label: "Checksum", hint: "sha256:HEX, or the URL of a sums file.", when: (it) => !it.os },
    { name: "first-boot", label: "First boot", options: () => [["cloud-init"], ["ignition", "Ignition"], ["none", "None"]], when: (it) => !it.os },
    { name: "user-data", label: "User data", kind: "file", hint: "Your own cloud-init user data or Ignition config, if you have any." },
    { name: "resident", label: "Give its hosts the resident", kind: "tick", hint: "The resident reports a host's health, and lets it be reinstalled without a BMC." },
  ],
  done: ({ operand }) => toast(`The profile ${operand} is made.`),
});

/** @type {(namespace: (values: Values) => string, unset: string) => Field[]} */
const infraEnvFields = (namespace, unset) => [
  { name: "profile", label: "Profile", options: (values) => [...namesIn("profiles", namespace(values)), ["", unset]] },
  { name: "ssh-key", label: "SSH public keys", kind: "text-file", hint: "One on each line. They can log in to the live and the installed system." },
  { name: "label", label: "Labels for its hosts", kind: "words", hint: "Such as site=west rack=r40." },
  { name: "ntp", label: "Time servers", kind: "words" },
  { name: "image-sharing", label: "Hosts get the image", options: () => [["", "As it is, at first from the service"], ["Off", "From the service"], ["Peers", "From each other"]] },
];

/** @type {() => Form} */
export const newInfraEnv = () => ({
  name: "create-infraenv",
  title: "New InfraEnv",
  verb: "Create",
  about: "An InfraEnv is a discovery ISO, and says what its hosts get once they are approved.",
  fields: [
    NAME,
    namespaceField(),
    ...infraEnvFields((values) => values.namespace, "None, so that clusters can take its hosts"),
    { name: "architecture", label: "Processors", options: () => [["", "x86-64"], ["arm64"]] },
  ],
  done: ({ operand }) => toast(`The InfraEnv ${operand} is made.`),
});

/** @type {(infraEnv: InfraEnv) => Form} */
export const changeInfraEnv = ({ namespace, name, profile }) => ({
  name: "change-infraenv",
  title: `Change ${name}`,
  verb: "Change",
  about: "An empty field stays as it is. Keys and time servers replace the old ones, and need the ISO to be downloaded again.",
  fields: infraEnvFields(() => namespace, "As it is").map((it) => (it.name === "profile" ? { ...it, value: profile ?? "" } : it)),
  fixed: () => ({ namespace, operands: [name] }),
  done: () => toast(`The InfraEnv ${name} is changed.`),
});

/** @type {() => Form} */
export const rackList = () => ({
  name: "import",
  title: "Import a rack list",
  verb: "Preview",
  about: "Muster boots the listed machines through their BMCs, and says which are missing. You see what would happen first.",
  fields: [
    { name: "operand", label: "Rack list", kind: "file", isRequired: true, hint: "CSV or xlsx, with the columns hostname and mac, and for a BMC also bmc, username and password." },
    { name: "sheet", label: "Sheet", hint: "Needed only if several sheets list hosts.", when: (it) => /\.xls/i.test(it.operand) },
    namespaceField(),
    { name: "infraenv", label: "InfraEnv", isRequired: true, options: (it) => namesIn("infraEnvs", it.namespace) },
    { name: "no-approve", label: "Leave approving them to me", kind: "tick", value: "on" },
    { name: ".more", label: "The BMCs share a login, or have certificates of their own", kind: "tick" },
    { name: "bmc-username", label: "BMC user name", hint: "For the rows that give none.", when: (it) => it[".more"] },
    { name: "bmc-password-file", label: "BMC password", kind: "password", when: (it) => it[".more"] },
    { name: "ca-file", label: "The BMCs' CA certificate", kind: "file", when: (it) => it[".more"] && !it.insecure },
    { name: "insecure", label: "Trust any certificate", kind: "tick", hint: "Whoever is on the path can then read the passwords.", when: (it) => it[".more"] },
  ],
  done: (_, output) => {
    location.hash = "#/expected";
    toast(output.includes("0 to add, 0 to change") ? "The list changes nothing." : "The list is imported.");
  },
});
