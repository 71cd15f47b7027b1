// The forms for releases, clusters and pools, and for a host's maintenance.

import { live, nameOf } from "../feed.js";
import { toast } from "./frame.js";
import { NAME, namesIn, namespaceField } from "./site-forms.js";

/** @type {Field} */
const SELECTOR = { name: "selector", label: "Only hosts with the labels", kind: "words", hint: "Such as rack=r40. Without any, every approved host that has no profile of its own may be taken." };

/** @type {() => Form} */
export const newRelease = () => ({
  name: "create-release",
  title: "New release",
  verb: "Create",
  about: "A release holds the programs of one version of Kubernetes. The service fetches them, and hosts get them from the service.",
  fields: [
    { ...NAME, hint: "Such as v1.34." },
    { name: "version", label: "Version", hint: "Such as 1.34.3, to take it from its makers." },
    { name: "from", label: "Or a folder's URL", hint: "A folder that holds the programs and a SHA256SUMS." },
    { name: "distribution", label: "Distribution", options: () => [["", "Kubernetes, or what the folder holds"], ["k3s"], ["rke2", "RKE2"]] },
  ],
  done: ({ operand }) => toast(`The release ${operand} is made.`),
});

/** @type {() => Form} */
export const newCluster = () => ({
  name: "create-cluster",
  title: "New cluster",
  verb: "Create",
  about: "Its pools take hosts that are approved and free, and install them at once.",
  fields: [
    NAME,
    namespaceField(),
    { name: "distribution", label: "Control plane", options: () => [["", "Hosted by this service"], ["k3s", "k3s, on its own hosts"], ["rke2", "RKE2, on its own hosts"]] },
    {
      name: "release",
      label: "Release",
      options: ({ distribution }) => [
        ...live.lists.releases.filter((it) => it.distribution === (distribution || "kubeadm")).map((it) => [it.name]),
        ...(distribution ? [["", "None, as the image holds the programs"]] : []),
      ],
    },
    { name: "profile", label: "Profile", isRequired: true, options: (it) => namesIn("profiles", it.namespace) },
    { name: "virtual-ip", label: "Virtual IP", hint: "A free address of the servers' network, which they hold for the API.", when: (it) => it.distribution && !it["api-server-address"] },
    { name: "api-server-address", label: "Or the API's address", hint: "A name or an address that you lead to the servers.", when: (it) => it.distribution && !it["virtual-ip"] },
    { name: "servers", label: "Servers", kind: "number", value: "3", when: (it) => it.distribution },
    { name: "workers", label: "Workers", kind: "number", value: "0" },
    SELECTOR,
  ],
  fixed: ({ distribution }) => ({ flags: distribution ? [] : [["hosted", null], ["no-wait", null]] }),
  done: ({ operand }) => toast(`The cluster ${operand} is made.`),
});

/** @type {(cluster: Cluster) => Form} */
export const newPool = ({ namespace, name }) => ({
  name: "create-pool",
  title: `New pool of workers for ${name}`,
  verb: "Create",
  fields: [
    NAME,
    { name: "profile", label: "Profile", isRequired: true, options: () => namesIn("profiles", namespace) },
    { name: "replicas", label: "Nodes", kind: "number", value: "0" },
    SELECTOR,
  ],
  fixed: () => ({ namespace, flags: [["cluster", name]] }),
  done: ({ operand }) => toast(`The pool ${operand} is made.`),
});

/** @type {(pool: Pool) => Form} */
export const scaling = ({ namespace, name, wanted }) => ({
  name: "scale",
  title: `Scale ${name}`,
  verb: "Scale",
  about: "A pool that grows installs approved hosts that are free. Nodes that leave are drained, and are not erased.",
  fields: [{ name: "operand", label: "Nodes", kind: "number", value: String(wanted), isRequired: true }],
  fixed: () => ({ namespace, operands: [name] }),
  done: ({ operand }) => toast(`The pool ${name} is scaled to ${operand}.`),
});

/** @type {(pool: Pool) => Form} */
export const rollout = ({ namespace, name, profile }) => ({
  name: "roll-out",
  title: `Roll out ${name}`,
  verb: "Preview",
  about: "A rollout drains and reimages the pool's outdated hosts, and stops at the first failure. You see the disks first.",
  fields: [
    { name: "profile", label: "Profile", value: profile, options: () => namesIn("profiles", namespace) },
    { name: "max-unavailable", label: "Hosts at a time", kind: "number", value: "1" },
    { name: "all", label: "Also the hosts that are up to date", kind: "tick" },
  ],
  fixed: () => ({ namespace, operands: [name] }),
  done: (_, output) => toast(output ? `Every host of ${name} is up to date.` : `The rollout of ${name} has begun.`),
});

/** @type {(pool: Pool, way: "pause" | "resume" | "cancel", verb: string) => Form} */
export const steering = ({ namespace, name }, way, verb) => ({
  name: "roll-out",
  title: `${verb} the rollout of ${name}?`,
  verb,
  about: way === "resume" ? "The rollout goes on to reimage the outdated hosts." : "The rollout takes no more hosts. Those that have been drained are finished.",
  fixed: () => ({ namespace, operands: [name], flags: [[way, null]] }),
  done: (_, output) => toast(output),
});

/** @type {(host: Host) => Form} */
export const maintenance = (host) => ({
  name: host.maintenance ? "end-maintenance" : "begin-maintenance",
  title: `${host.maintenance ? "End" : "Begin"} the maintenance of ${nameOf(host)}`,
  verb: host.maintenance ? "End" : "Begin",
  about: host.maintenance
    ? "The disks and links that the host has now count as all that it should have."
    : "The host's Node is drained, and no rollout or repair touches the host until its maintenance ends.",
  fields: host.maintenance ? [] : [{ name: "reason", label: "Reason", isRequired: true }],
  fixed: () => ({ namespace: host.namespace, operands: [host.id] }),
  done: () => toast(`${nameOf(host)} is ${host.maintenance ? "back in service" : "in maintenance"}.`),
});
