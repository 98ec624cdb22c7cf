-- Version 1 of the ledger. Once released it never changes: later versions are migrations from it.

CREATE TABLE fastclick.version (version integer NOT NULL);
INSERT INTO fastclick.version VALUES (1);

-- A table that has been loaded, with the stamp that shows when it was dropped or truncated.
CREATE TABLE fastclick.targets (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    relation regclass NOT NULL,  -- a dump holds it by name, so it survives a restore
    leaves oid[] NOT NULL,  -- the file node of each partition, or of the table
    sums boolean NOT NULL DEFAULT false,  -- a rollup, whose history must never be forgotten
    folded_before timestamptz,  -- retention has folded its hours into days up to here
    pruned boolean NOT NULL DEFAULT false,  -- retention left it empty
    epoch integer NOT NULL DEFAULT 0  -- counts the times that history was changed under running loads
);

-- A row for each unlogged target. A crash or a failover empties this table when it empties them.
CREATE UNLOGGED TABLE fastclick.survivors (target integer PRIMARY KEY);

CREATE TABLE fastclick.runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    command text NOT NULL,
    status text NOT NULL DEFAULT 'running',  -- as the run last said: see the view run_states
    started_at timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    host text NOT NULL,
    pid integer NOT NULL,
    direct boolean NOT NULL,  -- it holds a session lock for as long as it lives
    rules json NOT NULL,
    tables text[] NOT NULL DEFAULT '{}',
    spans bigint NOT NULL DEFAULT 0,  -- transactions committed
    generation integer NOT NULL DEFAULT 0,  -- only transactions of this generation may commit
    records bigint NOT NULL DEFAULT 0,
    rejected bigint NOT NULL DEFAULT 0,
    filtered bigint NOT NULL DEFAULT 0,
    bytes_done bigint NOT NULL DEFAULT 0,
    bytes_total bigint,
    scrubbed bigint NOT NULL DEFAULT 0,
    outputs json,
    error text,
    parent bigint,  -- for a task on a cluster: the run that sent it, which takes over its counts at the end
    task integer  -- and the number of its file there
);

-- A content, and how much of it is in one table under one set of --set values.
CREATE TABLE fastclick.files (
    id uuid PRIMARY KEY,
    target integer NOT NULL REFERENCES fastclick.targets ON DELETE CASCADE,
    settings text NOT NULL,
    head bytea NOT NULL,  -- digest of the content through its first record
    sequel bytea NOT NULL,  -- the same through 1 KiB more, if that is known to be loaded; else the head again
    sibling integer NOT NULL,  -- tells apart contents with one head, and makes rival runs collide
    opening bytea NOT NULL,  -- digest of the first 64 KiB, before any transcoding
    encoding text,
    path text NOT NULL,
    done bigint NOT NULL,  -- the offset at which the last loaded record ends
    digest bytea NOT NULL,  -- BLAKE3 of the content up to there
    line_marks bytea NOT NULL,
    ladder bytea NOT NULL,
    ends bytea NOT NULL,
    open_tail boolean NOT NULL,  -- only the end of the file ended that record
    complete boolean NOT NULL,
    reloading boolean NOT NULL,  -- by a --reload that has not finished
    rules text NOT NULL,
    records bigint NOT NULL,
    run bigint NOT NULL,
    loaded_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (head, target, settings, sibling)
);
CREATE INDEX ON fastclick.files (sequel);
CREATE INDEX ON fastclick.files (opening);
CREATE INDEX ON fastclick.files USING hash (path);
CREATE INDEX ON fastclick.files (target) WHERE reloading;

-- A file that needed nothing more when it had this size, time and inode or ETag, so that it need not be read again.
CREATE TABLE fastclick.sightings (
    file uuid NOT NULL REFERENCES fastclick.files ON DELETE CASCADE,
    place bytea NOT NULL,  -- digest of the path and the request
    request bytea NOT NULL,  -- digest of the options, which with the content decide the tables
    signature text NOT NULL,
    tables integer NOT NULL,  -- how many such rows there must be
    other_rules boolean NOT NULL,
    PRIMARY KEY (file, place)
);
CREATE INDEX ON fastclick.sightings USING hash (signature);

-- The times for which a source has added rows to a table that appends or sums.
CREATE TABLE fastclick.feeds (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    target integer NOT NULL REFERENCES fastclick.targets ON DELETE CASCADE,
    source text NOT NULL,  -- the file's id, or the run that read a pipe
    settings text NOT NULL,
    file uuid REFERENCES fastclick.files ON DELETE CASCADE,
    path text NOT NULL,
    minutes int8multirange NOT NULL,  -- since 1970, UTC
    UNIQUE (target, source)
);
CREATE INDEX ON fastclick.feeds (file);

CREATE TABLE fastclick.rejects (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run bigint NOT NULL,
    target integer NOT NULL,
    file uuid,  -- none for a pipe
    path text NOT NULL,
    line bigint NOT NULL,
    byte_offset bigint NOT NULL,
    reason text NOT NULL,
    raw bytea,  -- none under keep_raw: false
    context bytea,  -- goes before raw to parse it alone, as a CSV header does
    cause text NOT NULL,  -- the reason without the record's own text, to count by
    open_tail boolean NOT NULL,  -- only the end of the file ended the record
    options json NOT NULL,  -- how to read it again
    rejected_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON fastclick.rejects (file, byte_offset);

-- A row to which a postback gave a column's default, which a retried postback must then not take for no value.
CREATE TABLE fastclick.stated_defaults (
    relation regclass NOT NULL,
    key bigint NOT NULL  -- a hash; a collision only makes a retry ask
);
CREATE INDEX ON fastclick.stated_defaults (relation, key);

-- An index that --defer-indexes has dropped, and that has not been built again yet.
CREATE TABLE fastclick.deferred_indexes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run bigint NOT NULL,  -- no other run builds it while this one lives
    loaded regclass NOT NULL,
    relation regclass NOT NULL,  -- the loaded table, or one of its partitions
    name text NOT NULL,
    definition text NOT NULL,  -- what follows CREATE INDEX name ON relation
    tablespace text NOT NULL,
    comment text,
    clustered boolean NOT NULL,
    statistics integer[] NOT NULL  -- each column's target; -1 for the default
);

-- A run is alive while it holds its advisory lock. Behind a pooler it can hold that only during a transaction.
CREATE VIEW fastclick.run_states AS
SELECT r.*, CASE
    WHEN status <> 'running' OR (NOT direct AND seen_at > now() - interval '30 seconds') OR EXISTS (
        SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database
        WHERE datname = current_database() AND locktype = 'advisory'
            AND classid = 1717793650 AND objid = (r.id % 2147483648)::oid AND objsubid = 2
    ) THEN status ELSE 'interrupted' END AS state
FROM fastclick.runs r;

-- Lets one message to the server check its assumptions and commit.
CREATE FUNCTION fastclick.expect(holds boolean, state text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE 'the ledger is not as this run expected' USING ERRCODE = state;
    END IF;
END $$;

-- The rest belongs to `serve`. A role that only loads needs no privileges on it.
CREATE TABLE fastclick.imports (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    source text NOT NULL,
    choices jsonb NOT NULL,
    schedule text NOT NULL,  -- as in a crontab, in UTC; or empty
    next_at timestamptz
);

-- An upload that has a file, whole or in part.
CREATE TABLE fastclick.uploads (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    size bigint NOT NULL,
    sha256 text NOT NULL,  -- as its sender declared
    choices jsonb NOT NULL,
    keep boolean NOT NULL,  -- after it has been loaded
    complete boolean NOT NULL DEFAULT false,
    verified boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE fastclick.tasks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,
    subject text NOT NULL,  -- one task at a time is under way for each
    title text NOT NULL,
    request jsonb NOT NULL,
    import integer REFERENCES fastclick.imports ON DELETE SET NULL,
    upload uuid REFERENCES fastclick.uploads ON DELETE SET NULL,
    status text NOT NULL DEFAULT 'waiting',
    crashes integer NOT NULL DEFAULT 0,
    runs bigint[] NOT NULL DEFAULT '{}',
    message text NOT NULL DEFAULT '',
    notes text[] NOT NULL DEFAULT '{}',
    queued_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz
);
CREATE UNIQUE INDEX ON fastclick.tasks (subject) WHERE status IN ('waiting', 'running');
CREATE INDEX ON fastclick.tasks (import, id);
CREATE INDEX ON fastclick.tasks (upload, id);
CREATE INDEX ON fastclick.tasks USING gin (runs);
