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

interface Profile extends Named { problem: string | null }

interface Pool extends Named {
  cluster: string; role: string; profile: string; wanted: number; readyNodes: number; version: string | null;
  autoscaling: { minReplicas: number; maxReplicas: number } | null;
  selector: string | null; ready: Condition | null; unfit: { agent: string; reason: string }[];
  updatedNodes: number | null; rollout: { state: string; message: string; startTime: string } | null; withheldRepair: string | null;
}

type Switch = "on" | "restart" | "off";

/** A BareMetalHost. */
interface Machine extends Named {
  generation: number; mac: string | null; serial: string | null; bmc: string | null; agent: string | null;
  wantsPower: boolean; isOn: boolean | null; isRestarting: boolean; isRetired: boolean; bootsISO: boolean;
  needsConsent: boolean; whyMissing: string | null; error: string; switchDeadline: string | null; labels: Record<string, string>; switches: Switch[];
}

interface Lists { hosts: Host[]; infraEnvs: InfraEnv[]; profiles: Profile[]; pools: Pool[]; machines: Machine[] }

interface Overview {
  mayDecideIn: string[]; maySwitchIn: string[]; seesEveryHost: boolean; isReadOnly: boolean; seesMedia: boolean; onlyNamespace: string | null;
  seesEvery: Record<"pools" | "machines" | "infraEnvs", boolean>;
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
