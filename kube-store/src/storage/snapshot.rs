//! Reading objects and their history.

use std::ops::ControlFlow;

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{CURRENT, Key};
use crate::failure::{Failure, Outcome};

/// Sorts after every valid name, as those are ASCII.
const LAST: &str = "\u{10ffff}";

/// The objects that a list or a watch is about.
#[derive(Clone)]
pub(crate) struct Scope {
    pub resource: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// One version of an object.
pub(crate) struct Stored {
    pub namespace: String,
    pub name: String,
    pub revision: i64,
    /// As JSON, so that a label selector need not read the body.
    pub labels: String,
}

pub(crate) struct Change {
    pub object: Stored,
    pub removed: bool,
    pub previous: Option<i64>,
}

impl Stored {
    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            namespace: row.get(0)?,
            name: row.get(1)?,
            revision: row.get(2)?,
            labels: row.get(3)?,
        })
    }
}

pub(crate) struct Snapshot<'a> {
    pub(super) connection: &'a Connection,
    pub revision: i64,
    /// The oldest revision that can be listed at or watched from.
    pub floor: i64,
    pub(super) bytes_so_far: i64,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(connection: &'a Connection) -> Outcome<Self> {
        let mut query =
            connection.prepare_cached("SELECT revision, floor, bytes_so_far FROM head")?;
        let read = |row: &Row| {
            Ok(Self {
                connection,
                revision: row.get(0)?,
                floor: row.get(1)?,
                bytes_so_far: row.get(2)?,
            })
        };
        Ok(query.query_row([], read)?)
    }

    pub(super) fn current_revision(&self, key: &Key) -> Outcome<Option<i64>> {
        let sql = "SELECT revision FROM versions WHERE resource = ? AND namespace = ? AND name = ? AND until = ?";
        let mut query = self.connection.prepare_cached(sql)?;
        Ok(query
            .query_row(params![key.resource, key.namespace, key.name, CURRENT], |row| row.get(0))
            .optional()?)
    }

    pub fn get(&self, key: &Key) -> Outcome<Option<Vec<u8>>> {
        self.current_revision(key)?.map(|revision| self.body(revision)).transpose()
    }

    pub fn body(&self, revision: i64) -> Outcome<Vec<u8>> {
        let mut query =
            self.connection.prepare_cached("SELECT body FROM changes WHERE revision = ?")?;
        Ok(query.query_row([revision], |row| row.get(0))?)
    }

    pub fn version(&self, revision: i64) -> Outcome<Stored> {
        let sql = "SELECT namespace, name, revision, labels FROM changes WHERE revision = ?";
        Ok(self.connection.prepare_cached(sql)?.query_row([revision], Stored::from_row)?)
    }

    /// Visits the objects as they were at `revision`, in order of namespace and name, starting behind `after`.
    pub fn scan(
        &self,
        scope: &Scope,
        revision: i64,
        after: &(String, String),
        mut visit: impl FnMut(Stored) -> Outcome<ControlFlow<()>>,
    ) -> Outcome<()> {
        self.check_kept(revision)?;
        let mut query = self.connection.prepare_cached(
            "SELECT v.namespace, v.name, v.revision, c.labels FROM versions v CROSS JOIN changes c USING (revision)
             WHERE v.resource = ?1 AND (v.namespace, v.name) > (?2, ?3) AND v.namespace <= ?4
               AND (?5 IS NULL OR v.name = ?5) AND v.revision <= ?6 AND v.until > ?6
             ORDER BY v.namespace, v.name",
        )?;
        let (namespace, name, last) = bounds(scope, after);
        let mut rows =
            query.query(params![scope.resource, namespace, name, last, scope.name, revision])?;
        while let Some(row) = rows.next()? {
            if visit(Stored::from_row(row)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// How many objects `scan` would visit, were the scope not narrowed to a name.
    pub fn count(&self, scope: &Scope, revision: i64, after: &(String, String)) -> Outcome<i64> {
        let mut query = self.connection.prepare_cached(
            "SELECT count(*) FROM versions
             WHERE resource = ?1 AND (namespace, name) > (?2, ?3) AND namespace <= ?4 AND revision <= ?5 AND until > ?5",
        )?;
        let (namespace, name, last) = bounds(scope, after);
        Ok(query.query_row(params![scope.resource, namespace, name, last, revision], |row| {
            row.get(0)
        })?)
    }

    /// Visits the changes made after `revision`, oldest first.
    pub fn replay(
        &self,
        scope: &Scope,
        revision: i64,
        mut visit: impl FnMut(Change) -> Outcome<ControlFlow<()>>,
    ) -> Outcome<()> {
        self.check_kept(revision)?;
        let mut query = self.connection.prepare_cached(
            "SELECT namespace, name, revision, labels, removed, previous FROM changes
             WHERE revision > ?1 AND resource = ?2 AND (?3 IS NULL OR namespace = ?3) AND (?4 IS NULL OR name = ?4)
             ORDER BY revision",
        )?;
        let mut rows =
            query.query(params![revision, scope.resource, scope.namespace, scope.name])?;
        while let Some(row) = rows.next()? {
            if visit(Change {
                object: Stored::from_row(row)?,
                removed: row.get(4)?,
                previous: row.get(5)?,
            })?
            .is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn check_kept(&self, revision: i64) -> Outcome<()> {
        if revision < self.floor {
            return Err(Failure::expired(format!(
                "too old resource version: {revision} ({})",
                self.floor
            )));
        }
        Ok(())
    }
}

/// The namespace and name to start behind, and the last namespace. `after` comes from a client's token, so it is
/// never allowed to lead out of the scope.
fn bounds<'a>(scope: &'a Scope, after: &'a (String, String)) -> (&'a str, &'a str, &'a str) {
    match &scope.namespace {
        Some(namespace) => (namespace, &after.1, namespace),
        None => (&after.0, &after.1, LAST),
    }
}
