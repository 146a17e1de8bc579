CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workflow TEXT NOT NULL,
    request BLOB NOT NULL,
    phrase TEXT NOT NULL, -- as it was typed
    cron TEXT NOT NULL, -- what that means
    creator TEXT NOT NULL,
    creator_address TEXT NOT NULL,
    place TEXT NOT NULL, -- where it was made, and so where it posts
    due REAL NOT NULL,
    last_run_id INTEGER,
    skipped_for TEXT, -- the last reason that was announced, and when
    skipped_at REAL
) STRICT;

-- What came of a firing, from the commit that moves its schedule on until its place has been told.
CREATE TABLE firings (
    origin TEXT PRIMARY KEY,
    schedule_id INTEGER NOT NULL,
    workflow TEXT NOT NULL,
    creator TEXT NOT NULL,
    place TEXT NOT NULL,
    due REAL NOT NULL,
    run_id INTEGER, -- NULL if it was skipped
    reason TEXT -- why it was
) STRICT;
