//! What a boot that fails leaves of a machine.

use muster_redfish::mock::{Boot, Fault, Quirk};
use muster_redfish::{BootDevice, IfRunning, Persistence};

use crate::support::{ISO, SOON, client, iso, mock};

#[tokio::test]
async fn a_machine_with_an_image_in_its_drive_keeps_its_power_its_image_and_its_override() {
    for (quirk, faults, url, advice) in [
        (Quirk::HttpsOnly, &[][..], "http://127.0.0.1/new.iso", "only over HTTPS"),
        (
            Quirk::NeedsIfMatch,
            &[Fault::RefusesBoot],
            "https://127.0.0.1/new.iso",
            "PropertyNotWritable",
        ),
        (
            Quirk::NeedsIfMatch,
            &[Fault::IgnoresEject],
            "https://127.0.0.1/new.iso",
            "an empty drive",
        ),
        (
            Quirk::ReservedSlots,
            &[Fault::ConsoleHoldsImage],
            "https://127.0.0.1/new.iso",
            "remote console",
        ),
    ] {
        let mock = mock(&[quirk], true).await;
        let mut bmc = client(&mock.address(), |options| options.timing.settle = SOON);
        bmc.insert(&iso()).await.unwrap();
        bmc.set_boot_device(BootDevice::Network, Persistence::Continuous).await.unwrap();
        mock.set_faults(faults);
        let error = bmc.boot_iso(&url.parse().unwrap(), IfRunning::Restart).await.unwrap_err();
        assert!(error.to_string().contains(advice), "{error}");
        let truth = mock.truth();
        assert_eq!((truth.resets, truth.mounted), (vec![], vec![ISO.to_owned()]), "{error}");
        assert_eq!(mock.reboot(), Boot::Network, "{error}");
    }
}

#[tokio::test]
async fn a_machine_that_lost_its_power_for_a_job_that_failed_gets_it_back() {
    for (fault, cause) in
        [(Fault::FailsTasks, "its task failed"), (Fault::LosesTasks, "did not appear")]
    {
        for running in [true, false] {
            let mock = mock(&[Quirk::DellImport, Quirk::PowerOnConflict], running).await;
            mock.set_faults(&[fault]);
            let mut bmc = client(&mock.address(), |options| options.timing.settle = SOON);
            let error = bmc.boot_iso(&iso(), IfRunning::Restart).await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
            assert_eq!(error.contains("switched on again"), running, "{error}");
            let truth = mock.truth();
            assert_eq!(truth.boots, Vec::from_iter(running.then_some(Boot::Disk)));
            assert!(truth.mounted.is_empty());
        }
    }
}

#[tokio::test]
async fn a_dell_that_was_started_for_its_pending_configuration_is_left_on_and_the_error_says_so() {
    for (fault, if_running, is_on) in [
        (Fault::FailsTasks, IfRunning::Refuse, true),
        (Fault::FailsTasks, IfRunning::Restart, true),
        (Fault::FailsTasks, IfRunning::Reboot, true),
        (Fault::IgnoresPower, IfRunning::Restart, false),
    ] {
        let mock = mock(&[Quirk::DellConfigurationPending], false).await;
        mock.set_faults(&[fault]);
        let mut bmc = client(&mock.address(), |options| options.timing.power = SOON);
        let error = bmc.boot_iso(&iso(), if_running).await.unwrap_err().to_string();
        assert_eq!(error.contains("the machine was left on"), is_on, "{error}");
        let truth = mock.truth();
        assert_eq!(truth.resets, Vec::from_iter(is_on.then_some("On")), "{error}");
        assert!(truth.mounted.is_empty());
    }
}
