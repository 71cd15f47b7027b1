//! The address of an image or a sums file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use url::Url;

use super::http::Download;
use super::{Fetcher, LocalFile, Source};
use crate::Job;
use crate::error::{Cause, Error, Result};

/// An HTTP or HTTPS URL, or a local file. It prints without user name, password and query.
///
/// Parsing accepts paths and `file:` URLs too; use [`Location::remote`] for text from someone who must not read this
/// machine's files.
#[derive(Clone, PartialEq, Eq)]
pub struct Location(Place);

#[derive(Clone, PartialEq, Eq)]
enum Place {
    Remote(Url),
    Local(PathBuf),
}

impl Location {
    /// Accepts only an HTTP or HTTPS URL.
    pub fn remote(url: &str) -> Result<Self, Error> {
        let reason = match Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                return Ok(Self(Place::Remote(url)));
            }
            Ok(_) => "its scheme is not supported".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Cause::InvalidRequest(format!("expected an http:// or https:// URL: {reason}")).into())
    }

    /// A file on this machine.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self(Place::Local(path.into()))
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.0 {
            Place::Remote(_) => None,
            Place::Local(path) => Some(path),
        }
    }

    /// The path, as a sums file would spell it.
    pub(crate) fn name(&self) -> String {
        match &self.0 {
            Place::Remote(url) => {
                percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned()
            }
            Place::Local(path) => path.to_string_lossy().into_owned(),
        }
    }

    pub(crate) fn open(&self, fetcher: &Fetcher, job: &Job) -> Result<Box<dyn Source>> {
        Ok(match &self.0 {
            Place::Remote(url) => {
                Box::new(Download::new(url.clone(), self.to_string(), fetcher.clone(), job.clone()))
            }
            Place::Local(path) => Box::new(LocalFile::open(path)?),
        })
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match Url::parse(text)
            .ok()
            .filter(|url| url.scheme() == "file")
            .and_then(|url| url.to_file_path().ok())
        {
            Some(path) => Ok(Self::local(path)),
            None if text.contains("://") => Self::remote(text),
            None => Ok(Self::local(text)),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Remote(url) => {
                write!(formatter, "{}{}", url.origin().ascii_serialization(), url.path())
            }
            Place::Local(path) => path.display().fmt(formatter),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
