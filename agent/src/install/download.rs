//! The way to an install's image.

use std::time::Duration;

use muster_assisted_api::plan::Payload;
use muster_writer::{Checksum, Fetcher, Image, ImageRequest, Job, Location};
use reqwest::Client;
use tokio::runtime::Handle;

use crate::service::{Fault, InstallTracker};
use crate::sharing::Sharing;

/// How long a download waits for a server that has gone, before the install starts over.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Download {
    /// One that can fetch the payload.
    pub client: Client,
    /// For an image that is shared.
    pub tracker: Option<InstallTracker>,
}

impl From<Client> for Download {
    fn from(client: Client) -> Self {
        Self { client, tracker: None }
    }
}

impl Download {
    /// It blocks.
    pub fn open(self, payload: &Payload, job: &Job) -> Result<Image, muster_writer::Error> {
        let fetcher = Fetcher::new(self.client, Handle::current()).with_patience(PATIENCE);
        let location = Location::remote(payload.url.expose())?;
        let checksum = Checksum::resolve(&payload.checksum, &location, &fetcher, job)?;
        let request = ImageRequest::new(location, checksum);
        match self.tracker {
            Some(tracker) => Image::open_supplied(&request, Sharing::new(tracker), &fetcher, job),
            None => Image::open(&request, &fetcher, job),
        }
    }
}

/// Whether the install starts over after `error`, or fails.
pub fn judged(error: muster_writer::Error) -> Fault {
    let words = error.to_string();
    if error.is_retryable() { Fault::Passing(words) } else { Fault::Final(words) }
}
