//! muster-redfish's mock of a BMC, on the lab's loopback.

use muster_redfish::mock::{MockBmc, MockOptions};
use tokio::runtime::{Builder, Runtime};

/// A [`MockBmc`] with a thread that serves it.
pub struct RedfishMock {
    mock: MockBmc,
    _runtime: Runtime,
}

impl RedfishMock {
    /// The BMC of the imaginary host `number`. Its machine is off, unless `change` says otherwise.
    pub fn of_host(number: usize, change: impl FnOnce(&mut MockOptions)) -> Self {
        let mut options = MockOptions::default();
        options.mac = format!("02:00:00:00:{number:02x}:00");
        options.serial_number = format!("SIM{number:08}");
        change(&mut options);
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let mock = runtime.block_on(MockBmc::start(options)).unwrap();
        Self { mock, _runtime: runtime }
    }
}

impl std::ops::Deref for RedfishMock {
    type Target = MockBmc;

    fn deref(&self) -> &MockBmc {
        &self.mock
    }
}
