//! The Kubernetes API for a fixed set of kinds, on SQLite.
//!
//! [`Store::router`] answers `kubectl` on the network, and a `kube::Client` can be handed it in process.

mod collector;
mod failure;
mod health;
mod http;
mod jsonpath;
mod kinds;
mod object;
mod operations;
mod rules;
mod schema;
mod storage;
pub mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::sync::watch;

use failure::Failure;
pub use health::Unhealthy;
use kinds::Catalog;
use rules::admission::Part;
use storage::Database;

/// Why a store could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A CustomResourceDefinition is malformed, or asks for something that the store cannot honour.
    #[error("cannot serve the definition {name}: {problem}")]
    Definition {
        /// The definition's `metadata.name`.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Another store has the file open.
    #[error("{} is in use by another process; stop that one, or choose another file", path.display())]
    InUse {
        /// The database file.
        path: PathBuf,
    },
    /// The file was written by a later release.
    #[error("{} has schema version {found}, and this release reads up to version {supported}; use the release that wrote it, or a later one", path.display())]
    NewerSchema {
        /// The database file.
        path: PathBuf,
        /// The version in the file.
        found: i64,
        /// The newest version that this release reads.
        supported: i64,
    },
    /// The file lacks writes that it once had. It is left as it was found.
    #[error("{} has lost what was stored in it: {problem}", path.display())]
    Lost {
        /// The database file.
        path: PathBuf,
        /// How that shows.
        problem: String,
    },
    /// The file cannot be made, read or written, or is not a store's.
    #[error("cannot open {}: {problem}", path.display())]
    Open {
        /// The database file.
        path: PathBuf,
        /// What the system or SQLite said.
        problem: String,
    },
}

/// An object or a collection, as access rules name it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// The API group; empty for the core one.
    pub group: String,
    /// The kind's plural, and after a slash any subresource.
    pub resource: String,
    /// Empty for all namespaces, and for a kind that has none.
    pub namespace: String,
    /// Empty for a collection.
    pub name: String,
}

/// Who makes a request. A layer in front puts it among the request's extensions, and the field manager of what the
/// request changes is then `MANAGER as USER`.
#[derive(Clone, Debug)]
pub struct User(pub String);

/// One change, as it is about to be stored.
pub struct Change<'a> {
    /// The kind's plural.
    pub resource: &'a str,
    /// The request's field manager.
    pub manager: &'a str,
    /// The object before, unless it is being made.
    pub old: Option<&'a Value>,
    /// The object after, unless it is being removed.
    pub new: Option<&'a Value>,
}

/// Judges each change that a request makes. A layer in front puts an `Arc<dyn Reviewer>` among the request's extensions.
pub trait Reviewer: Send + Sync {
    /// Says why the change is forbidden, or gives any object that is to be made in the same transaction.
    fn review(&self, change: &Change<'_>) -> Result<Option<Value>, String>;
}

/// An open database and the API over it. The file is closed when the last clone and router are dropped.
#[derive(Clone)]
pub struct Store {
    path: Arc<Path>,
    catalog: Arc<Catalog>,
    database: Arc<Database>,
    watches_ended: watch::Sender<bool>,
}

impl Store {
    /// Opens the database at `path`, making it if need be.
    ///
    /// `definitions` are `apiextensions.k8s.io/v1` CustomResourceDefinitions. They give the kinds served beside
    /// Namespaces, Secrets, Events and Leases, with their short names, schemas, defaults, printer columns and
    /// subresources.
    pub async fn open(path: &Path, definitions: Vec<Value>) -> Result<Store, Error> {
        Self::start(path, definitions, false).await
    }

    /// As [`Store::open`], for a caller that knows the database to have been made: an empty one is [`Error::Lost`].
    pub async fn reopen(path: &Path, definitions: Vec<Value>) -> Result<Store, Error> {
        Self::start(path, definitions, true).await
    }

    async fn start(path: &Path, definitions: Vec<Value>, must_exist: bool) -> Result<Store, Error> {
        let failed = |problem: String| Error::Open { path: path.to_owned(), problem };
        let catalog = Arc::new(Catalog::new(&definitions)?);
        let (file, for_chores) = (path.to_owned(), catalog.clone());
        let mut swept_at = 0;
        let chores = Box::new(move |tx: &mut storage::Tx| {
            collector::collect(tx, &for_chores, &mut swept_at)
        });
        let opened =
            tokio::task::spawn_blocking(move || Database::open(&file, must_exist, chores)).await;
        let database = Arc::new(opened.map_err(|error| failed(error.to_string()))??);
        let for_seed = catalog.clone();
        let seeded = database.write(move |tx| operations::seed(tx, &for_seed, definitions)).await;
        seeded.map_err(|failure| failed(failure.message))?;
        Ok(Store { path: path.into(), catalog, database, watches_ended: watch::Sender::new(false) })
    }

    /// Serves `/api`, `/apis`, `/openapi` and `/version`, with no fallback route and no authentication.
    ///
    /// No object is ever split between two pieces of a response's body.
    pub fn router(&self) -> axum::Router {
        http::router(self.clone())
    }

    /// What a request for `path` is about, for a layer in front that decides who may ask. `None` is a path that
    /// shows no object: discovery, or one that does not exist.
    pub fn target(&self, path: &str) -> Option<Target> {
        let (kind, key, part) = http::resolve(&self.catalog, path)?;
        let subresource = match part {
            Part::Whole => "",
            Part::Status => "/status",
            Part::Scale => "/scale",
        };
        let (group, resource) = (kind.group.clone(), format!("{}{subresource}", kind.plural));
        Some(Target { group, resource, namespace: key.namespace, name: key.name })
    }

    /// Finishes the writes that wait and refuses later ones. The database's file then holds everything by itself.
    pub async fn close(&self) {
        let database = self.database.clone();
        let _ = tokio::task::spawn_blocking(move || database.close()).await;
    }

    /// Ends open watches, and any opened later, so that a server can stop gracefully.
    pub fn end_watches(&self) {
        self.watches_ended.send_replace(true);
    }
}

/// A Kubernetes `Status` failure, for a layer in front of the router.
pub fn status_response(code: StatusCode, reason: &str, message: &str) -> Response {
    Failure::new(code, reason, message).into_response()
}
