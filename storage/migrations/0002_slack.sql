-- A card is what one upload or command has come to in Slack. Drafts never change, so an upload's card holds the
-- request as it now stands, and points at the one draft that was made from it.
CREATE TABLE slack_cards (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    origin TEXT NOT NULL UNIQUE, -- the event that asked for it, so that a repeated event makes no second card
    person TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread_ts TEXT,
    upload TEXT, -- JSON: Slack's file object
    comment TEXT NOT NULL,
    request BLOB, -- NULL until the upload is downloaded
    is_wanted INTEGER NOT NULL, -- 0 while the file may have nothing to do with Rowcall
    is_private INTEGER NOT NULL, -- the channel gets counts only, whatever the workflow says
    starts_itself INTEGER NOT NULL, -- without waiting for Start
    state TEXT NOT NULL DEFAULT 'checking' CHECK (state IN ('checking', 'asking', 'ready', 'discarded', 'ignored')),
    turn INTEGER NOT NULL DEFAULT 0, -- how often it has been checked; a button of an earlier turn does nothing
    question TEXT, -- JSON: why there is no draft, and the choices that may lead to one
    run_id INTEGER UNIQUE,
    revision INTEGER NOT NULL DEFAULT 0,
    is_drawn INTEGER NOT NULL DEFAULT 0, -- Slack has all of it, as of its own revision and its run's
    created REAL NOT NULL
) STRICT;
CREATE INDEX slack_cards_by_state ON slack_cards (state, created);
CREATE INDEX slack_cards_by_person ON slack_cards (person, created);
CREATE INDEX slack_cards_undrawn ON slack_cards (id) WHERE NOT is_drawn AND state != 'ignored';

CREATE TRIGGER outdate_card AFTER UPDATE OF revision ON slack_cards BEGIN
    UPDATE slack_cards SET is_drawn = 0 WHERE id = new.id AND is_drawn;
END;

CREATE TRIGGER outdate_card_of_run AFTER UPDATE OF revision ON runs BEGIN
    UPDATE slack_cards SET is_drawn = 0 WHERE run_id = new.id AND is_drawn;
END;

-- Each message and file that a card has sent, or has begun to send.
CREATE TABLE slack_posts (
    card_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread_ts TEXT,
    tried REAL NOT NULL,
    ts TEXT, -- NULL until it is known to have arrived; empty for a file
    spent TEXT, -- JSON: the message as it must look once its buttons are out of date; NULL when it already does
    PRIMARY KEY (card_id, key)
) STRICT, WITHOUT ROWID;
