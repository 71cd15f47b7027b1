//! Repacks an image as the service does, and prints the facts: `repack IMAGE CHECKSUM OUTPUT`.

use muster_writer::{Checksum, Fetcher, ImageRequest, Job, repack};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, image, checksum, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: repack IMAGE CHECKSUM OUTPUT".into());
    };
    let (location, fetcher, job) = (image.parse()?, Fetcher::standard(None)?, Job::new());
    let checksum = Checksum::resolve(checksum, &location, &fetcher, &job)?;
    let mut request = ImageRequest::new(location, checksum);
    request.scratch = Some(std::env::temp_dir());
    println!(
        "{}",
        serde_json::to_string_pretty(&repack(&request, output.as_ref(), &fetcher, &job)?)?
    );
    Ok(())
}
