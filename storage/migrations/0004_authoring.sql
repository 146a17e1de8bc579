-- Every text that was uploaded as a workflow. Whoever saved number 1 owns the workflow.
CREATE TABLE uploaded_versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workflow TEXT NOT NULL,
    number INTEGER NOT NULL,
    origin TEXT UNIQUE, -- the event that brought it, so that a repeated event saves nothing
    author TEXT NOT NULL,
    author_address TEXT NOT NULL,
    by_admin INTEGER NOT NULL, -- of the workspace, at the time; for a terminal, which cannot ask Slack
    saved REAL NOT NULL,
    is_good INTEGER NOT NULL, -- it had no errors, so it runs until a later good one is saved
    problems TEXT NOT NULL, -- JSON
    text TEXT NOT NULL,
    UNIQUE (workflow, number)
) STRICT;

CREATE TABLE grants (
    workflow TEXT NOT NULL,
    is_uploaded INTEGER NOT NULL, -- a file that takes an uploaded workflow's name does not take its grants
    level TEXT NOT NULL CHECK (level IN ('run', 'edit')),
    who TEXT NOT NULL,
    PRIMARY KEY (workflow, is_uploaded, level, who)
) STRICT, WITHOUT ROWID;

-- YAML files seen in Slack, stored before Slack has its ack.
CREATE TABLE slack_yaml (
    origin TEXT NOT NULL UNIQUE,
    person TEXT NOT NULL,
    channel TEXT NOT NULL,
    file TEXT NOT NULL, -- JSON: Slack's file object
    is_addressed INTEGER NOT NULL,
    is_answered INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX slack_yaml_unanswered ON slack_yaml (is_answered) WHERE is_answered = 0;
