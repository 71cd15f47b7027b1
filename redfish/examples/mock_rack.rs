//! Runs mock BMCs on loopback: `mock_rack ANSWERING SILENT`.
//!
//! It prints the address, MAC, user name and password of each, then an empty line, and ends once every BMC that
//! answers has booted an ISO.

use std::time::Duration;

use muster_redfish::mock::{Boot, Fault, MockBmc, MockOptions, PASSWORD, USERNAME};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let counts =
        std::env::args().skip(1).map(|count| count.parse()).collect::<Result<Vec<u16>, _>>()?;
    let [answering, silent] = counts[..] else {
        return Err("usage: mock_rack ANSWERING SILENT".into());
    };
    let mut bmcs = Vec::new();
    for number in 0..answering.saturating_add(silent) {
        let mut options = MockOptions::default();
        options.mac = format!("52:54:00:00:{:02x}:{:02x}", number >> 8, number & 0xff);
        (options.latency, options.power_delay) =
            (Duration::from_millis(100), Duration::from_secs(2));
        let mac = options.mac.clone();
        let bmc = MockBmc::start(options).await?;
        // The silent ones come first, where they could hold up the most.
        if number < silent {
            bmc.set_faults(&[Fault::Silent]);
        }
        println!("{} {mac} {USERNAME} {PASSWORD}", bmc.address());
        bmcs.push(bmc);
    }
    println!();
    while !bmcs[silent.into()..].iter().all(|bmc| matches!(bmc.truth().boots[..], [Boot::Iso(_)])) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
