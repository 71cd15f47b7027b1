-- Every write, by the resourceVersion that it was given. Rows are never changed, only pruned.
CREATE TABLE changes (
    revision INTEGER PRIMARY KEY,
    resource TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    removed INTEGER NOT NULL,
    previous INTEGER,
    written_at INTEGER NOT NULL,
    -- The sum of all bodies up to this one, which gives the size of any stretch of history by subtraction.
    bytes_so_far INTEGER NOT NULL,
    labels TEXT NOT NULL,
    body BLOB NOT NULL
) STRICT;

-- Which change holds an object from `revision` to just before `until`. The current one has the largest integer.
CREATE TABLE versions (
    resource TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    until INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    PRIMARY KEY (resource, namespace, name, until)
) STRICT, WITHOUT ROWID;

-- Owner references, by `resource/namespace/name/uid` of the owner.
CREATE TABLE dependents (
    owner TEXT NOT NULL,
    resource TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    blocking INTEGER NOT NULL,
    PRIMARY KEY (owner, resource, namespace, name)
) STRICT, WITHOUT ROWID;

-- Objects that the garbage collector has yet to look at, oldest first.
CREATE TABLE chores (
    id INTEGER PRIMARY KEY,
    resource TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    UNIQUE (resource, namespace, name)
) STRICT;

-- One row. Changes after `floor` can be replayed, and a list can be read as of any revision from `floor` on.
CREATE TABLE head (revision INTEGER NOT NULL, floor INTEGER NOT NULL, bytes_so_far INTEGER NOT NULL) STRICT;
INSERT INTO head VALUES (0, 0, 0);
