-- A run is one top-level execution. Each of its for-each steps has a batch, and each row of a batch a helper run.
-- A helper's id is (batch id << 32) + its row number, so the primary key alone pages through a batch in order, and
-- no helper's id is ever a run's. The journal belongs to either. Blobs are MessagePack, as engine.packing writes it.
-- Times are seconds since 1970.

CREATE TABLE versions (
    id INTEGER PRIMARY KEY,
    workflow TEXT NOT NULL,
    hash BLOB NOT NULL UNIQUE,
    text TEXT NOT NULL,
    attachments BLOB NOT NULL,
    author TEXT -- whoever uploaded it; NULL for a file in the home
) STRICT;

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    code TEXT NOT NULL UNIQUE, -- what people type
    origin TEXT UNIQUE, -- the event that asked for it, so that a repeated event starts nothing
    workflow TEXT NOT NULL,
    file_name TEXT, -- set for an upload
    starter TEXT NOT NULL,
    starter_address TEXT NOT NULL,
    owner TEXT NOT NULL,
    dry_run INTEGER NOT NULL,
    request BLOB NOT NULL,
    outline BLOB NOT NULL,
    private INTEGER, -- as its workflow said when it was asked for; NULL if that said nothing
    state TEXT NOT NULL CHECK (state IN (
        'draft', 'discarded', 'running', 'paused', 'cancelling', 'succeeded', 'failed', 'unknown', 'cancelled')),
    reason TEXT, -- why it is paused, or its error
    outputs BLOB,
    allowance INTEGER, -- how many more rows a trial may take
    edition INTEGER NOT NULL DEFAULT 0, -- how often a retry has moved it to the latest version
    round INTEGER NOT NULL DEFAULT 0, -- how often it has ended
    revision INTEGER NOT NULL DEFAULT 0, -- rises with every change that a card must show, counts aside
    created REAL NOT NULL,
    start_at REAL,
    started REAL,
    ended REAL
) STRICT;
CREATE INDEX runs_by_state ON runs (state, id);
CREATE INDEX runs_shown ON runs (id) WHERE state NOT IN ('draft', 'discarded');
CREATE INDEX runs_by_starter ON runs (starter, id);
CREATE INDEX runs_by_owner ON runs (owner, id);

-- The version of each workflow that a run, and all that it starts, keeps to.
CREATE TABLE pins (
    run_id INTEGER NOT NULL,
    workflow TEXT NOT NULL,
    version_id INTEGER NOT NULL,
    PRIMARY KEY (run_id, workflow)
) STRICT, WITHOUT ROWID;

CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER NOT NULL,
    parent_id INTEGER NOT NULL, -- the run or helper whose step started it
    step_key TEXT, -- NULL while its rows are still being stored, and once a retry has gone back past its step
    label TEXT NOT NULL,
    workflow TEXT NOT NULL,
    shape BLOB NOT NULL, -- batches of one shape can take over each other's journals
    dry_run INTEGER NOT NULL,
    remembered_for REAL, -- NULL when its rows leave no memory
    report BLOB, -- what the check found
    since REAL, -- when it last began to run, and how many rows had ended by then: they give its speed
    ended_before INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX batches_by_step ON batches (parent_id, step_key);
CREATE INDEX batches_by_run ON batches (run_id, id);
CREATE INDEX batches_remembered ON batches (workflow) WHERE remembered_for IS NOT NULL;

-- What never changes about a row is kept apart, so that a wide row is written once.
CREATE TABLE sheet_rows (
    id INTEGER PRIMARY KEY,
    cells BLOB NOT NULL,
    fields BLOB, -- NULL when the check left the row out or failed it: it can never run
    digest BLOB,
    nth INTEGER NOT NULL
) STRICT;

CREATE TABLE helpers (
    id INTEGER PRIMARY KEY,
    batch_id INTEGER GENERATED ALWAYS AS (id >> 32) VIRTUAL,
    state TEXT NOT NULL, -- storage.states has the legal moves
    claimed INTEGER NOT NULL DEFAULT 0, -- it has been taken to run at some time
    same_as INTEGER, -- the helper, in another batch, that stands for this row
    error TEXT,
    cause TEXT,
    outputs BLOB,
    details BLOB, -- its name, owner and variables
    started REAL,
    ended REAL,
    wake_at REAL
) STRICT;
CREATE INDEX helpers_waking ON helpers (batch_id, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX helpers_by_cause ON helpers (batch_id, state, cause) WHERE cause IS NOT NULL;

-- Counts change in the same commit as the rows, through the triggers below, and are never found by scanning.
CREATE TABLE tallies (
    batch_id INTEGER PRIMARY KEY,
    pending INTEGER NOT NULL DEFAULT 0,
    running INTEGER NOT NULL DEFAULT 0,
    waiting INTEGER NOT NULL DEFAULT 0,
    succeeded INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    unknown INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0,
    bad INTEGER NOT NULL DEFAULT 0 -- of the failed, those that never started and that no retry can help
) STRICT;

CREATE TABLE causes (
    batch_id INTEGER NOT NULL,
    state TEXT NOT NULL,
    cause TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (batch_id, state, cause)
) STRICT, WITHOUT ROWID;
CREATE INDEX causes_by_count ON causes (batch_id, count);

CREATE TRIGGER count_move AFTER UPDATE OF state ON helpers BEGIN
    UPDATE tallies SET
        pending = pending + (new.state = 'pending') - (old.state = 'pending'),
        running = running + (new.state = 'running') - (old.state = 'running'),
        waiting = waiting + (new.state = 'waiting') - (old.state = 'waiting'),
        succeeded = succeeded + (new.state = 'succeeded') - (old.state = 'succeeded'),
        failed = failed + (new.state = 'failed') - (old.state = 'failed'),
        unknown = unknown + (new.state = 'unknown') - (old.state = 'unknown'),
        skipped = skipped + (new.state = 'skipped') - (old.state = 'skipped'),
        cancelled = cancelled + (new.state = 'cancelled') - (old.state = 'cancelled')
    WHERE batch_id = new.id >> 32;
END;

CREATE TRIGGER count_cause AFTER UPDATE OF cause ON helpers WHEN coalesce(old.cause, new.cause) IS NOT NULL BEGIN
    UPDATE causes SET count = count - 1 WHERE batch_id = old.id >> 32 AND state = old.state AND cause = old.cause;
    INSERT INTO causes SELECT new.id >> 32, new.state, new.cause, 1 WHERE new.cause IS NOT NULL
    ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TABLE journal (
    run_id INTEGER NOT NULL, -- a run's or a helper's
    key TEXT NOT NULL, -- the step's place in the workflow, with its visit and turn numbers
    state TEXT NOT NULL,
    redo INTEGER NOT NULL, -- 1: runs again when the run is retried; 2: and forgets the batch that it started
    entry BLOB NOT NULL,
    PRIMARY KEY (run_id, key)
) STRICT, WITHOUT ROWID;

-- Of each step that a top-level run has visited in a loop or after a jump, so that a card never scans the journal.
CREATE TABLE latest_visits (
    run_id INTEGER NOT NULL,
    address TEXT NOT NULL,
    key TEXT NOT NULL,
    PRIMARY KEY (run_id, address)
) STRICT, WITHOUT ROWID;

-- Which helpers stand for the same row of data, across uploads.
CREATE TABLE memory (
    digest BLOB NOT NULL,
    nth INTEGER NOT NULL,
    helper_id INTEGER NOT NULL,
    PRIMARY KEY (digest, nth, helper_id)
) STRICT, WITHOUT ROWID;

-- Who is inside a workflow that allows one run at a time.
CREATE TABLE turns (
    workflow TEXT PRIMARY KEY,
    run_id INTEGER NOT NULL,
    holder_id INTEGER NOT NULL,
    step_key TEXT NOT NULL
) STRICT;

CREATE TABLE tables (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER, -- NULL for a named table, which outlives runs
    workflow TEXT,
    name TEXT,
    columns BLOB NOT NULL,
    key_columns BLOB, -- those that table_parts.key is made of
    changes INTEGER NOT NULL,
    count INTEGER NOT NULL DEFAULT 0,
    UNIQUE (workflow, name)
) STRICT;
CREATE INDEX tables_by_run ON tables (run_id);

-- A part is a page of a result, or one row of a table that steps add to.
CREATE TABLE table_parts (
    id INTEGER PRIMARY KEY,
    table_id INTEGER NOT NULL,
    key BLOB,
    page BLOB NOT NULL
) STRICT;
CREATE INDEX table_parts_in_order ON table_parts (table_id, id);
CREATE INDEX table_parts_by_key ON table_parts (table_id, key) WHERE key IS NOT NULL;

-- The files under data/files that a run needs.
CREATE TABLE run_files (
    run_id INTEGER NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (run_id, hash)
) STRICT, WITHOUT ROWID;
CREATE INDEX run_files_by_hash ON run_files (hash);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    person TEXT NOT NULL,
    action TEXT NOT NULL,
    workflow TEXT NOT NULL,
    run_code TEXT,
    detail TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_workflow ON audit (workflow, id);
