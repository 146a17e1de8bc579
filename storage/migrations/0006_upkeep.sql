-- A backup writes a row into its copy. The first start from that copy fills in `restored`.
CREATE TABLE restores (
    taken REAL NOT NULL,
    restored REAL
) STRICT;

-- Runs that are past `keep`. People no longer see them, and what is left of them serves the memory of rows.
CREATE TABLE remains (
    run_id INTEGER PRIMARY KEY,
    review_at REAL NOT NULL, -- when more of it may go
    cleared_to INTEGER NOT NULL DEFAULT 0 -- the helper id that a review has reached
) STRICT;
CREATE INDEX remains_by_review ON remains (review_at);

-- The heir has taken over journals that may name the other run's files and tables.
CREATE TABLE inheritances (
    run_id INTEGER NOT NULL,
    heir_id INTEGER NOT NULL,
    PRIMARY KEY (run_id, heir_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX inheritances_by_heir ON inheritances (heir_id);

CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL;
CREATE INDEX batches_half_stored ON batches (id) WHERE report IS NULL;
CREATE INDEX helpers_by_link ON helpers (same_as) WHERE same_as IS NOT NULL;
