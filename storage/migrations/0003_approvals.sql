-- What a second person is asked: by an `approval` step, or by the guard on a workflow.
CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER NOT NULL,
    tag TEXT NOT NULL, -- the same whenever the run resumes, so nobody is asked twice
    asker_id INTEGER, -- the run or helper that waits; NULL when any number of the run's helpers may
    workflow TEXT NOT NULL,
    approvers BLOB NOT NULL,
    text TEXT, -- NULL for a guard
    batch_id INTEGER, -- the batch that a guard holds back
    row_count INTEGER, -- how many runs of the workflow a guard asks for; NULL for as many as the run comes to
    edition INTEGER NOT NULL,
    expires REAL,
    state TEXT NOT NULL CHECK (state IN ('open', 'approved', 'refused', 'withdrawn')),
    asked REAL NOT NULL,
    answered_by TEXT,
    comment TEXT,
    UNIQUE (run_id, tag)
) STRICT;
CREATE INDEX questions_open ON questions (run_id, id) WHERE state = 'open';
CREATE INDEX questions_of_guards ON questions (run_id, workflow) WHERE text IS NULL;

-- How many runs of a guarded workflow each top-level run has been let in for.
CREATE TABLE admissions (
    run_id INTEGER NOT NULL,
    workflow TEXT NOT NULL,
    edition INTEGER NOT NULL,
    starter TEXT NOT NULL,
    at REAL NOT NULL,
    unasked INTEGER NOT NULL, -- those that stayed under the guard's threshold
    approved INTEGER NOT NULL,
    PRIMARY KEY (run_id, workflow, edition)
) STRICT, WITHOUT ROWID;
CREATE INDEX admissions_by_starter ON admissions (starter, workflow, at);

-- Everyone who chose what a run does. None of them may approve it.
CREATE TABLE parties (
    run_id INTEGER NOT NULL,
    person TEXT NOT NULL,
    PRIMARY KEY (run_id, person)
) STRICT, WITHOUT ROWID;

-- The DM that each approver is owed, or has had. It is stored before it leaves, so that nobody gets it twice.
CREATE TABLE slack_requests (
    question_id INTEGER NOT NULL,
    person TEXT NOT NULL, -- empty, and out of reach, when the question has no approver at all
    run_id INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('owed', 'posted', 'attaching', 'sent', 'closed', 'out-of-reach')),
    tried REAL,
    channel TEXT,
    ts TEXT,
    PRIMARY KEY (question_id, person)
) STRICT, WITHOUT ROWID;
CREATE INDEX slack_requests_by_state ON slack_requests (state, run_id, person);
