//! Writing objects, inside the writer's transaction.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde_json::Value;

use super::{CURRENT, Key, Snapshot};
use crate::failure::Outcome;
use crate::object::{parse_stored, to_bytes};

/// History is kept until it passes any one of these.
const HISTORY_SECONDS: i64 = 300;
const HISTORY_CHANGES: i64 = 20_000;
const HISTORY_BYTES: i64 = 256 << 20;

/// Pruning takes its turn with requests, so it does this much beyond keeping up with them.
const PRUNED_AT_ONCE: i64 = 500;

pub(crate) struct Tx<'a> {
    pub(super) view: Snapshot<'a>,
    pub now: Timestamp,
    /// The newest revision of each resource that was written.
    pub(super) written: HashMap<String, i64>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(connection: &'a Connection, now: Timestamp) -> Outcome<Self> {
        Ok(Self { view: Snapshot::new(connection)?, now, written: HashMap::new() })
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Outcome<usize> {
        Ok(self.view.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    fn keys(&self, sql: &str, parameters: impl Params) -> Outcome<Vec<Key>> {
        Ok(self
            .view
            .connection
            .prepare_cached(sql)?
            .query_map(parameters, Key::from_row)?
            .collect::<Result<_, _>>()?)
    }

    fn exists(&self, sql: &str, parameters: impl Params) -> Outcome<bool> {
        Ok(self.view.connection.prepare_cached(sql)?.exists(parameters)?)
    }

    pub fn get(&self, key: &Key) -> Outcome<Option<Value>> {
        self.view.get(key)?.map(|json| parse_stored(&json)).transpose()
    }

    pub fn next_revision(&self) -> i64 {
        self.view.revision + 1
    }

    /// Makes `object` the current version. `json` is its text, and holds the next revision.
    pub fn put(&mut self, key: &Key, object: &Value, json: &[u8]) -> Outcome<()> {
        self.append(key, object, json, false)?;
        self.execute(
            "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)",
            params![
                key.resource,
                key.namespace,
                key.name,
                CURRENT,
                self.view.revision,
                self.now.as_second()
            ],
        )?;
        Ok(())
    }

    /// Removes the stored object `old`; watches are shown it once more, under a new revision.
    pub fn remove(&mut self, key: &Key, old: &Value) -> Outcome<Vec<u8>> {
        let mut last = old.clone();
        last["metadata"]["resourceVersion"] = self.next_revision().to_string().into();
        let json = to_bytes(&last)?;
        self.append(key, &last, &json, true)?;
        Ok(json)
    }

    fn append(&mut self, key: &Key, object: &Value, json: &[u8], removed: bool) -> Outcome<()> {
        let Key { resource, namespace, name } = key;
        let (revision, previous) = (self.next_revision(), self.view.current_revision(key)?);
        let bytes_so_far = self.view.bytes_so_far + json.len() as i64;
        let (labels, now) = (object["metadata"]["labels"].to_string(), self.now.as_second());
        self.execute(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                revision,
                resource,
                namespace,
                name,
                removed,
                previous,
                now,
                bytes_so_far,
                labels,
                json
            ],
        )?;
        if previous.is_some() {
            self.execute(
                "UPDATE versions SET until = ? WHERE resource = ? AND namespace = ? AND name = ? AND until = ?",
                params![revision, resource, namespace, name, CURRENT],
            )?;
        }
        (self.view.revision, self.view.bytes_so_far) = (revision, bytes_so_far);
        self.written.insert(resource.clone(), revision);
        Ok(())
    }

    pub fn link(&self, owner: &str, key: &Key, blocking: bool) -> Outcome<()> {
        let sql = "INSERT OR REPLACE INTO dependents VALUES (?, ?, ?, ?, ?)";
        self.execute(sql, params![owner, key.resource, key.namespace, key.name, blocking]).map(drop)
    }

    pub fn unlink(&self, owner: &str, key: &Key) -> Outcome<()> {
        let sql = "DELETE FROM dependents WHERE owner = ? AND resource = ? AND namespace = ? AND name = ?";
        self.execute(sql, params![owner, key.resource, key.namespace, key.name]).map(drop)
    }

    pub fn dependents(&self, owner: &str) -> Outcome<Vec<Key>> {
        self.keys("SELECT resource, namespace, name FROM dependents WHERE owner = ?", [owner])
    }

    pub fn has_dependents(&self, owner: &str, only_blocking: bool) -> Outcome<bool> {
        self.exists(
            "SELECT 1 FROM dependents WHERE owner = ? AND blocking >= ?",
            params![owner, only_blocking],
        )
    }

    /// Up to `limit` objects of a resource in a namespace.
    pub fn keys_in(&self, resource: &str, namespace: &str, limit: u32) -> Outcome<Vec<Key>> {
        self.keys(
            "SELECT resource, namespace, name FROM versions WHERE resource = ? AND namespace = ? AND until = ? LIMIT ?",
            params![resource, namespace, CURRENT, limit],
        )
    }

    pub fn keys_written_before(&self, resource: &str, second: i64) -> Outcome<Vec<Key>> {
        self.keys(
            "SELECT resource, namespace, name FROM versions WHERE resource = ? AND until = ? AND written_at < ?",
            params![resource, CURRENT, second],
        )
    }

    /// The second in which a stored object was last written.
    pub fn written_at(&self, key: &Key) -> Outcome<i64> {
        let sql = "SELECT written_at FROM versions WHERE resource = ? AND namespace = ? AND name = ? AND until = ?";
        let mut query = self.view.connection.prepare_cached(sql)?;
        Ok(query
            .query_row(params![key.resource, key.namespace, key.name, CURRENT], |row| row.get(0))?)
    }

    pub fn add_chore(&self, key: &Key) -> Outcome<()> {
        let sql = "INSERT OR IGNORE INTO chores (resource, namespace, name) VALUES (?, ?, ?)";
        self.execute(sql, params![key.resource, key.namespace, key.name]).map(drop)
    }

    pub fn take_chore(&self) -> Outcome<Option<Key>> {
        let sql = "DELETE FROM chores WHERE id = (SELECT min(id) FROM chores) RETURNING resource, namespace, name";
        Ok(self.view.connection.prepare_cached(sql)?.query_row([], Key::from_row).optional()?)
    }

    /// Prunes history and saves the head. Says whether there is more to prune.
    pub(super) fn finish(&mut self, first_revision: i64) -> Outcome<bool> {
        let floor = self.view.floor;
        let furthest = floor + PRUNED_AT_ONCE + (self.view.revision - first_revision);
        while self.view.floor < furthest && self.prune_oldest()? {}
        if self.view.floor != floor || !self.written.is_empty() {
            let head = [self.view.revision, self.view.floor, self.view.bytes_so_far];
            self.execute("UPDATE head SET revision = ?, floor = ?, bytes_so_far = ?", head)?;
        }
        Ok(self.view.floor == furthest)
    }

    /// Raises the floor over the next change if that is old enough, and forgets the version that it replaced.
    fn prune_oldest(&mut self) -> Outcome<bool> {
        let revision = self.view.floor + 1;
        let sql = "SELECT resource, namespace, name, removed, previous FROM changes
                   WHERE revision = ? AND (revision <= ? OR written_at < ? OR bytes_so_far < ?)";
        let limits = [
            revision,
            self.view.revision - HISTORY_CHANGES,
            self.now.as_second() - HISTORY_SECONDS,
            self.view.bytes_so_far - HISTORY_BYTES,
        ];
        let read = |row: &rusqlite::Row| {
            Ok((Key::from_row(row)?, row.get::<_, bool>(3)?, row.get::<_, Option<i64>>(4)?))
        };
        let found = self.view.connection.prepare_cached(sql)?.query_row(limits, read).optional()?;
        let Some((key, removed, previous)) = found else { return Ok(false) };
        self.execute(
            "DELETE FROM versions WHERE resource = ? AND namespace = ? AND name = ? AND until = ?",
            params![key.resource, key.namespace, key.name, revision],
        )?;
        for stale in previous.into_iter().chain(removed.then_some(revision)) {
            self.execute("DELETE FROM changes WHERE revision = ?", [stale])?;
        }
        self.view.floor = revision;
        Ok(true)
    }
}
