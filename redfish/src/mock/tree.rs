//! What the mock shows.

use serde_json::{Value, json};

use super::machine::{Job, Machine, Slot, SlotKind};
use super::server::Answer;
use super::{Fault, Quirk};

pub(super) const ROOT: &str = "/redfish/v1";
pub(super) const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";
pub(super) const SYSTEM: &str = "/redfish/v1/Systems/1";
pub(super) const MANAGER: &str = "/redfish/v1/Managers/1";
pub(super) const TASK: &str = "/redfish/v1/TaskService/Monitor";
pub(super) const ISO_CONFIG: &str = "/redfish/v1/Managers/1/VM1/CfgCD";
const BASEBOARD: &str = "/redfish/v1/Systems/HGX_Baseboard_0";

fn link(path: impl Into<String>) -> Value {
    json!({"@odata.id": path.into()})
}

fn collection(members: impl IntoIterator<Item = String>) -> Value {
    json!({"Members": members.into_iter().map(link).collect::<Vec<_>>()})
}

fn action(owner: &str, name: &str) -> Value {
    json!({"target": format!("{owner}/Actions/{name}")})
}

impl Machine {
    pub(super) fn read(&mut self, path: &str) -> Answer {
        if path == TASK {
            return self.poll_task();
        }
        if let Some(index) = self.slot_at(path) {
            self.slots[index].late = self.slots[index].late.saturating_sub(1);
        }
        match self.resource(path) {
            Some(mut body) => {
                body["@odata.id"] = json!(path);
                Answer::new(200, body).with("etag", self.etag())
            }
            None => Answer::not_found(),
        }
    }

    pub(super) fn etag(&self) -> String {
        format!("{}\"{}\"", if self.has(Quirk::RejectsWeakEtag) { "W/" } else { "" }, self.revision)
    }

    pub(super) fn settings_path(&self) -> Option<String> {
        if self.has(Quirk::BootAtUnlistedSettings) {
            return Some(format!("{SYSTEM}/Settings"));
        }
        self.has_any(&[Quirk::BootAtSettings, Quirk::SettingsRefuseBoot])
            .then(|| format!("{SYSTEM}/SD"))
    }

    pub(super) fn reset_types(&self) -> &'static [&'static str] {
        if self.has(Quirk::SparseActions) {
            &["ForceOn", "ForceOff", "GracefulShutdown"]
        } else if self.has(Quirk::UnlistedResets) {
            &["ForceOn", "ForceOff", "GracefulShutdown", "ForceRestart"]
        } else if self.has(Quirk::PlainOff) {
            &["On", "ForceOff", "Off"]
        } else {
            &["On", "ForceOff", "GracefulShutdown", "ForceRestart", "GracefulRestart"]
        }
    }

    pub(super) fn slot_at(&self, path: &str) -> Option<usize> {
        let id = path.strip_prefix(&self.media_path())?.strip_prefix('/')?;
        self.slots.iter().position(|slot| slot.id == id).filter(|_| self.media_enabled)
    }

    fn media_path(&self) -> String {
        format!(
            "{}/VirtualMedia",
            if self.has(Quirk::OnlyFirstSlotBoots) { SYSTEM } else { MANAGER }
        )
    }

    fn resource(&self, path: &str) -> Option<Value> {
        if let Some(index) = self.slot_at(path) {
            return Some(self.slot(path, &self.slots[index]));
        }
        Some(match (path, path.strip_prefix(SYSTEM).unwrap_or_default()) {
            (ROOT, _) => self.root(),
            ("/redfish/v1/Systems", _) => {
                let baseboard = self.has(Quirk::GpuBaseboard).then_some(BASEBOARD);
                collection(baseboard.into_iter().chain([SYSTEM]).map(str::to_owned))
            }
            (BASEBOARD, _) if self.has(Quirk::GpuBaseboard) => json!({
                "PowerState": "On", "Boot": {"BootSourceOverrideTarget@Redfish.AllowableValues": ["None", "Cd"]},
            }),
            (SYSTEM, _) => self.system(),
            (MANAGER, _) => self.manager(),
            (ISO_CONFIG, _) => json!({"Actions": {
                "#IsoConfig.Mount": action(path, "IsoConfig.Mount"),
                "#IsoConfig.UnMount": action(path, "IsoConfig.UnMount"),
            }}),
            _ if path == self.media_path() => self.media(path),
            _ if self.settings_path().as_deref() == Some(path) => {
                json!({"Boot": self.boot_settings()})
            }
            (_, "/ResetActionInfo") => {
                json!({"Parameters": [{"Name": "ResetType", "AllowableValues": self.reset_types()}]})
            }
            (_, "/EthernetInterfaces") => {
                let ports =
                    [(!self.suffers(Fault::NoPorts), 1), (self.suffers(Fault::BlankPort), 2)];
                collection(
                    ports
                        .iter()
                        .filter(|(is_listed, _)| *is_listed)
                        .map(|(_, id)| format!("{path}/{id}")),
                )
            }
            (_, "/EthernetInterfaces/2") => json!({"Id": "2", "MACAddress": ""}),
            (_, "/BootOptions") => collection([format!("{path}/1")]),
            (_, "/BootOptions/1") => {
                json!({"DisplayName": "UEFI: Mock SSD", "UefiDevicePath": "PciRoot(0x0)/Pci(0x1,0x0)"})
            }
            (_, "/EthernetInterfaces/1") => {
                json!({"Id": "1", "MACAddress": self.options.mac.to_uppercase()})
            }
            (_, "/Storage") => collection([format!("{path}/1")]),
            (_, "/Storage/1") => {
                json!({"Drives": [link(format!("{path}/Drives/0")), link(format!("{path}/Drives/1"))]})
            }
            (_, "/Storage/1/Drives/0") => json!({
                "Name": "Disk 0", "Model": "Mock SSD", "SerialNumber": "D0", "MediaType": "SSD",
                "CapacityBytes": 960_000_000_000_u64, "FailurePredicted": self.suffers(Fault::FailingDrive),
            }),
            (_, "/LogServices") => collection([format!("{path}/SEL")]),
            (_, "/LogServices/SEL") => json!({"Entries": link(format!("{path}/Entries"))}),
            (_, "/LogServices/SEL/Entries") => {
                let entry =
                    |time, text| json!({"Created": time, "Severity": "Warning", "Message": text});
                let new = entry("2026-01-02T04:00:00+01:00", "A predictive failure of Disk 0");
                let new = self.suffers(Fault::FailingDrive).then_some(new);
                let old = entry("2026-01-01T00:00:00+01:00", "The chassis was opened");
                json!({"Members": Vec::from_iter(new.into_iter().chain([old]))})
            }
            (_, "/Storage/1/Drives/1") => {
                json!({"Name": "Empty bay", "Status": {"State": "Absent"}})
            }
            _ => return None,
        })
    }

    fn root(&self) -> Value {
        let mut root = json!({"RedfishVersion": "1.11.0", "Systems": link("/redfish/v1/Systems")});
        if !self.has(Quirk::NoSessions) {
            root["Links"]["Sessions"] = link(SESSIONS);
        }
        if self.has_any(&[
            Quirk::MediaDisabled,
            Quirk::NeedsWholeBoot,
            Quirk::PickyHttps,
            Quirk::UnusedOverrideSaysLegacy,
        ]) {
            root["Vendor"] = json!("AMI");
        }
        root
    }

    fn system(&self) -> Value {
        let manufacturer = if self.needs_import()
            || self.has_any(&[Quirk::OnlyFirstSlotBoots, Quirk::BootAtUnlistedSettings])
        {
            "Dell Inc."
        } else if self.has_any(&[
            Quirk::OnlyUsbCdBoots,
            Quirk::OnlyCdBoots,
            Quirk::SupermicroIsoConfig,
        ]) {
            "Supermicro"
        } else {
            "Mock"
        };
        let power = match (self.switching, self.log.running) {
            (Some((true, _)), _) => "PoweringOn",
            (Some((false, _)), _) => "PoweringOff",
            (None, true) => "On",
            (None, false) => "Off",
        };
        let mut reset = action(SYSTEM, "ComputerSystem.Reset");
        if self.has(Quirk::SparseActions) {
            reset["@Redfish.ActionInfo"] = json!(format!("{SYSTEM}/ResetActionInfo"));
        } else if !self.has(Quirk::UnlistedResets) {
            reset["ResetType@Redfish.AllowableValues"] = json!(self.reset_types());
        }
        let mut system = json!({
            "@odata.type": "#ComputerSystem.v1_13_0.ComputerSystem",
            "Id": "1",
            "Manufacturer": manufacturer,
            "Model": if self.has(Quirk::OnlyCdBoots) { "ARS-111GL-NHR" } else { "Server" },
            "SerialNumber": self.options.serial_number,
            "Status": {"HealthRollup": if self.suffers(Fault::FailingDrive) { "Warning" } else { "OK" }},
            "LogServices": link(format!("{SYSTEM}/LogServices")),
            "UUID": self.options.uuid,
            "PowerState": power,
            "Boot": self.boot_settings(),
            "ProcessorSummary": {"Count": 2, "LogicalProcessorCount": 64, "Model": "Mock CPU"},
            "MemorySummary": {"TotalSystemMemoryGiB": 256},
            "EthernetInterfaces": link(format!("{SYSTEM}/EthernetInterfaces")),
            "Storage": link(format!("{SYSTEM}/Storage")),
            "Actions": {"#ComputerSystem.Reset": reset},
        });
        system["Links"][if self.has(Quirk::NoManagedBy) { "Managers" } else { "ManagedBy" }] =
            json!([link(MANAGER)]);
        if self.has(Quirk::OnlyFirstSlotBoots) {
            system["VirtualMedia"] = link(self.media_path());
        }
        if let Some(path) =
            self.settings_path().filter(|_| !self.has(Quirk::BootAtUnlistedSettings))
        {
            system["@Redfish.Settings"]["SettingsObject"] = link(path);
        }
        system
    }

    fn boot_settings(&self) -> Value {
        let mut targets = vec!["None", "Pxe", "Cd", "Hdd"];
        targets
            .extend(self.has_any(&[Quirk::OnlyUsbCdBoots, Quirk::OnlyCdBoots]).then_some("UsbCd"));
        let mut durations = vec!["Disabled", "Once"];
        durations.extend((!self.has(Quirk::NoLastingOverride)).then_some("Continuous"));
        let mut boot = json!({
            "BootOptions": link(format!("{SYSTEM}/BootOptions")),
            "BootSourceOverrideTarget": self.boot.target,
            "BootSourceOverrideTarget@Redfish.AllowableValues": targets,
            "BootSourceOverrideEnabled": self.boot.enabled,
            "BootSourceOverrideEnabled@Redfish.AllowableValues": durations,
        });
        if !self.has(Quirk::NoBootMode) {
            boot["BootSourceOverrideMode"] = json!(self.boot.mode);
        }
        boot
    }

    fn manager(&self) -> Value {
        let mut manager = json!({"@odata.type": "#Manager.v1_9_0.Manager", "Id": "1", "Model": "Mock BMC", "FirmwareVersion": "5.10"});
        if !self.has(Quirk::OnlyFirstSlotBoots) {
            manager["VirtualMedia"] = link(self.media_path());
        }
        if self.needs_import() {
            manager["Id"] = json!("iDRAC.Embedded.1");
            manager["Model"] = json!("14G Monolithic");
            manager["Actions"]["Oem"]["#OemManager.ImportSystemConfiguration"] =
                action(MANAGER, "Import");
        }
        if self.has(Quirk::MediaDisabled) {
            manager["Oem"]["Ami"]["VirtualMedia"]["RMediaStatus"] =
                json!(if self.media_enabled { "Enabled" } else { "Disabled" });
            manager["Actions"]["Oem"]["#AMIVirtualMedia.EnableRMedia"] =
                action(MANAGER, "EnableRMedia");
        }
        manager
    }

    fn media(&self, path: &str) -> Value {
        let iso_config = self.has(Quirk::SupermicroIsoConfig);
        let listed = self
            .slots
            .iter()
            .filter(|slot| self.media_enabled && (!iso_config || slot.image.is_some()));
        let mut media = collection(listed.map(|slot| format!("{path}/{}", slot.id)));
        if iso_config {
            media["Oem"]["Supermicro"]["VirtualMediaConfig"] = link(ISO_CONFIG);
        }
        media
    }

    fn slot(&self, path: &str, slot: &Slot) -> Value {
        let kinds = match slot.kind {
            SlotKind::Floppy => json!(["Floppy", "USBStick"]),
            _ if self.has(Quirk::DvdAndConsoleSlots) => json!(["DVD"]),
            _ => json!(["CD", "DVD"]),
        };
        let mut body = json!({"Id": slot.id, "MediaTypes": kinds, "Image": slot.image, "Inserted": slot.mounted().is_some()});
        if self.console_holds(slot) {
            body["Inserted"] = json!(true);
        }
        if self.has(Quirk::HttpsOnly) {
            body["Oem"]["OpenBMC"] = json!({});
        }
        if self.has_vmm_control() {
            let vendor = if self.has(Quirk::XFusionVmmControl) { "xFusion" } else { "Huawei" };
            body["Oem"][vendor]["Actions"]["#VirtualMedia.VmmControl"] = action(path, "VmmControl");
        } else if self.has_standard_actions(slot) {
            body["Actions"]["#VirtualMedia.InsertMedia"] = action(path, "VirtualMedia.InsertMedia");
            if slot.image.is_some() || !self.has(Quirk::SparseActions) {
                body["Actions"]["#VirtualMedia.EjectMedia"] =
                    action(path, "VirtualMedia.EjectMedia");
            }
        }
        body
    }

    pub(super) fn console_holds(&self, slot: &Slot) -> bool {
        slot.id == "Remote1" && self.suffers(Fault::ConsoleHoldsImage)
    }

    pub(super) fn has_standard_actions(&self, slot: &Slot) -> bool {
        slot.kind != SlotKind::WithoutActions
            && !self.has_vmm_control()
            && !self.has_any(&[Quirk::PatchedSlots, Quirk::SupermicroIsoConfig])
    }

    fn poll_task(&mut self) -> Answer {
        if self.still_refuses(Quirk::LateTask) {
            return Answer::not_found();
        }
        let endless = self.suffers(Fault::EndlessTasks);
        match self.task.take() {
            None => return Answer::not_found(),
            Some((job, polls)) if polls > 0 || endless => {
                self.task = Some((job, polls.saturating_sub(1)));
                return Answer::new(202, json!({"TaskState": "Running"}));
            }
            Some((Job::Fail(id), _)) => {
                let message =
                    json!({"MessageId": format!("Mock.1.0.{id}"), "Message": "the job failed"});
                return Answer::new(200, json!({"TaskState": "Exception", "Messages": [message]}));
            }
            Some((Job::Mount(index, image), _)) => self.slots[index].image = Some(image),
            Some((Job::VirtualCdFirst { once }, _)) => self.virtual_cd_first = Some(once),
        }
        Answer::new(200, json!({"TaskState": "Completed", "TaskStatus": "OK"}))
    }
}
