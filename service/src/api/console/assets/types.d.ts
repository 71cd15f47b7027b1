// What the service sends, as far as the console reads it. Only the type checker sees this file.

type Child = import("./dom.js").Child;

interface Named { uid: string; namespace: string; name: string }
interface Condition { type: string; status: string; reason: string; message: string }

type Standing =
  | "Discovering" | "Unapproved" | "Waiting" | "Offline" | "Installing" | "Rebooting"
  | "Pending" | "Recalling" | "Interrupted" | "Retiring" | "Stuck" | "Installed" | "Failed" | "Erasing" | "Erased"
  | "Unhealthy" | "Maintenance";

type Health = "Healthy" | "Unhealthy" | "Unknown";

interface Finding { source: string; health: Health; message: string; since: string; logEntry?: string }

interface Contact { state: "Connected" | "Silent" | "Left" | "InstalledSystem" | "Node"; time: string }

interface Host {
  uid: string; namespace: string; id: string; hostname: string; serial: string; model: string;
  cpus: number; memoryBytes: number; macs: string[]; addresses: string[]; switchPorts: string[]; disks: string[];
  hasFailingDisk: boolean; standing: Standing; percent: number | null; waits: string[];
  phase: string; contact: Contact | null; inventoryTime: string | null; actions: (Action | "replace")[];
  isConnected: boolean; isApproved: boolean; role: string; infraEnv: string;
  diskSerials: string[]; pool: string | null; poolNamespace: string | null; bareMetalHost: string | null; labels: Record<string, string>;
  health: Health | null; findings: Finding[]; kernel: string | null; maintenance: { reason: string; since: string } | null;
  image: { profile: string; checksum: string; isUpToDate: boolean | null } | null;
}

interface InfraEnv extends Named {
  profile: string | null; approvesByItself: boolean; isoURL: string | null; ipxeURL: string | null;
  createdTime: string | null; image: Condition | null;
}

interface Profile extends Named {
  file: string; firstBoot: string; hasResident: boolean; problem: string | null; objection: string | null; ready: Condition | null;
}

interface Cluster extends Named { kind: string; version: string; state: string; release: string | null; address: string | null }

interface Release extends Named { distribution: string; version: string | null; problem: string | null }

interface Pool extends Named {
  cluster: string; role: string; profile: string; wanted: number; readyNodes: number; version: string | null;
  autoscaling: { minReplicas: number; maxReplicas: number } | null;
  selector: string | null; ready: Condition | null; unfit: { agent: string; reason: string }[];
  updatedNodes: number | null; rollout: { state: string; message: string; startTime: string } | null; withheldRepair: string | null;
  isPaused: boolean;
}

type Switch = "on" | "restart" | "off";

/** A BareMetalHost. */
interface Machine extends Named {
  generation: number; mac: string | null; serial: string | null; bmc: string | null; agent: string | null;
  wantsPower: boolean; isOn: boolean | null; isRestarting: boolean; isRetired: boolean; bootsISO: boolean;
  needsConsent: boolean; whyMissing: string | null; error: string; switchDeadline: string | null; labels: Record<string, string>; switches: Switch[];
}

interface Lists { hosts: Host[]; infraEnvs: InfraEnv[]; profiles: Profile[]; pools: Pool[]; machines: Machine[]; clusters: Cluster[]; releases: Release[] }

interface Overview {
  mayDecideIn: string[]; maySwitchIn: string[]; seesEveryHost: boolean; isReadOnly: boolean; seesMedia: boolean; onlyNamespace: string | null;
  mayScaleIn: string[]; user: string; home: string;
  seesEvery: Record<"pools" | "machines" | "infraEnvs" | "clusters" | "profiles", boolean>;
  /** The namespaces whose machines the roll call covers. */
  calledIn: string[];
  expected: number;
  /** The machines that have not appeared, as NAMESPACE/NAME. */
  missing: string[];
}

type Message =
  | { list: keyof Lists; rows?: Record<string, object>; gone?: string[] }
  | { overview: Overview | null }
  | { end: { status: number; reason: string } };

interface Signature { type: string; partition?: number; startBytes: number; sizeBytes: number; label?: string }

interface Disk {
  id: string; name: string; serial: string; model: string; sizeBytes: number; driveType: string;
  health: "NotReported" | "Passed" | "Failing" | "Unreadable"; notEligibleReasons: string[];
  isBlank: boolean; holds: string; signatures: Signature[]; installID: string | null;
  keptPartitions?: Partition[]; loses?: string; noLongerKept?: Partition[];
}

interface Partition { number: number; words: string }

interface Port {
  name: string; macAddress: string; ipV4Addresses: string[]; ipV6Addresses: string[];
  speedMbps: number; hasCarrier: boolean;
  details: { memberOf?: string; neighbors?: { chassisID?: string; systemName?: string; portID?: string }[] };
}

interface Hardware {
  bmcAddress?: string; tpmVersion?: string;
  cpu: { count: number; modelName: string; architecture: string };
  boot: { currentBootMode: string; secureBootState?: string };
  interfaces: Port[]; gpus?: { name: string; vendor: string }[]; silentStorageControllers?: string[];
  details: {
    firmware: { biosVendor?: string; biosVersion?: string; bmcVersion?: string };
    dimms?: unknown[]; memorySlots: number; missingFirmware?: string[]; nicsWithoutDriver?: string[];
  };
}

interface DiskErasure {
  disk: { id: string; identity: { serial: string; model: string; sizeBytes: number } };
  percent?: number; endTime?: string; error?: string;
  receipt?: { method: string; erasedBytes: number; verification: string };
}

interface Validation { id: string; status: "success" | "failure" | "pending"; message: string }

interface Details {
  disks: Disk[];
  status: {
    installation_disk_id?: string; inventory?: Hardware; conditions?: Condition[];
    validationsInfo?: Record<string, Validation[]>;
    progress?: { currentStage: string; progressInfo: string; progressStages: string[]; stageStartTime: string };
    install?: { id: string; profile: string };
    erasure?: { disks: DiskErasure[] };
  };
}

interface HostEvent { time: string | null; isWarning: boolean; reason: string | null; message: string | null }

type Action = "approve" | "retry" | "reinstall" | "retire" | "withdraw";

interface Intent {
  action: Action; role?: string; disk?: string; hostname?: string; profile?: string;
  disks?: string[]; allDisks?: boolean; keepPartitions?: string[]; allowLabelClash?: boolean; allowMissingDrivers?: boolean;
}

interface Proposal {
  host: Host; erases: Disk[]; erasesLater: Disk[]; mayErase: Disk[]; notes: string[]; keeps: Disk[]; profile: string | null; role: string | null; hostname: string | null;
  power: "restartIntoIso" | "offWhenErased" | null; waits: string[]; seal: string;
}

/** What the service says of one host of a preview or a decision. */
interface Outcome { host: Host; proposal?: Proposal; refusal?: string }

/** What a form sends: the arguments of a command of `muster`. */
interface Filled {
  namespace?: string; flags?: [string, string | null][]; operands?: string[];
  files?: Record<string, { name: string; data: string }>; agreed?: string;
}

/** What the command has printed, and the question or the error at which it stopped. */
interface Answer { output: string; remarks: string; question: string | null; seal: string | null; error: string | null }

/** A form's texts by the names of its fields. A tick is "on", and a file its name. */
type Values = Record<string, string>;

interface Field {
  /** The command's flag, or `namespace`, or `operand`. One that begins with a dot is not sent. */
  name: string; label: string; kind?: "number" | "password" | "tick" | "file" | "words" | "text-file"; hint?: string; value?: string;
  isRequired?: boolean; options?: (values: Values) => string[][]; when?: (values: Values) => unknown;
}

interface Form {
  /** The service's name for it. */
  name: string; title: string; verb: string; about?: string; isDangerous?: boolean; fields?: Field[];
  fixed?: (values: Values) => Filled; done: (values: Values, output: string) => void;
}

interface AuditRecord {
  time: string; action: string; kind: string; name: string; user?: string; address?: string; client?: string; namespace?: string;
  hostname?: string; details?: string[]; disks?: DiskErasure["disk"][];
}
