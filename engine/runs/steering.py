"""What starting, ending, retrying and settling do to stored runs. Each function is one transaction.

A large batch is cancelled, reopened and settled in slices, since every other run waits while one transaction lasts.
"""

import time

from engine.errors import Refused
from engine.runs.performing import INTERRUPTED
from storage import batches, helpers, journal, memory, orders, questions, restores, runs, turns
from storage.database import Connection
from storage.states import ENDED_RUNS, OPEN_ROWS

ROWS_AT_ONCE = 10_000
ROWS_SETTLED_AT_ONCE = 1000  # each takes statements of its own
CANCELLED = "cancelled before it finished"
_AS_SAID = {
    "draft": "has not started",
    "running": "is running",
    "paused": "is paused",
    "cancelling": "is being cancelled",
    "discarded": "was discarded",
    "cancelled": "was cancelled",
}


def move(
    db: Connection, run_id: int, state: str, only_from: tuple[str, ...], verb: str, reason: str | None = None
) -> None:
    if not runs.move(db, run_id, state, reason, only_from=only_from):
        run = runs.get(db, run_id)
        raise Refused(f"Run {run.code} {_AS_SAID.get(run.state, 'has ended')}, so there is nothing to {verb}.")


def slices_to_cancel(db: Connection, run_id: int) -> list[tuple[int, int]]:
    """Of the batches that are too large to be left to `finish`."""
    unfinished = batches.with_rows_in(db, run_id, OPEN_ROWS)
    large = [batch.id for batch in unfinished if batches.tally(db, batch.id).open > ROWS_AT_ONCE]
    return [ids for batch_id in large for ids in helpers.slices(db, batch_id, ROWS_AT_ONCE)]


def cancel_rows(db: Connection, ids: tuple[int, int]) -> None:
    helpers.close_open_rows(db, ids, CANCELLED, INTERRUPTED)


def finish(db: Connection, run_id: int, state: str, error: str | None, outputs: bytes | None) -> None:
    """No row stays open in a run that has ended."""
    for batch in batches.with_rows_in(db, run_id, OPEN_ROWS):
        cancel_rows(db, batches.span(batch.id))
    if state == "cancelled" and journal.in_doubt(db, run_id):
        state, error = "unknown", INTERRUPTED
    elif state == "succeeded" and runs.get(db, run_id).file_name is not None:
        tally = batches.own_tally(db, run_id)
        state = next((wrong for wrong in ("failed", "unknown", "cancelled") if getattr(tally, wrong)), state)
    runs.move(db, run_id, state, error)
    runs.set_outputs(db, run_id, outputs)
    runs.set_allowance(db, run_id, None)
    turns.give_back_all(db, run_id)
    orders.drop(db, run_id, orders.SETTLE, orders.RETRY)
    questions.withdraw_all(db, run_id)


def retry(db: Connection, run_id: int, *, unknown_too: bool) -> None:
    """Reopens failed and cancelled rows at any depth, and the run's own steps if they are what stopped it."""
    run = runs.get(db, run_id)
    if run.state not in (*ENDED_RUNS, "running", "paused"):
        raise Refused(f"Run {run.code} {_AS_SAID[run.state]}, so there is nothing to retry.")
    if not unknown_too and restores.is_doubted(db, run_id):
        raise Refused(f"Run {run.code} has nothing to retry.{_why_not(db, run)}")
    settled = _settle(db, run, None, done=False) if unknown_too else 0
    reopened = _reopen_rows(db, run_id)
    if not settled and not reopened and not (run.state in ("failed", "cancelled") and run.file_name is None):
        raise Refused(f"Run {run.code} has nothing to retry.{_why_not(db, run)}")
    _reopen(db, run)
    orders.drop(db, run_id, orders.STAY)
    # Failed rows inside an unknown one can be reopened only once that is settled.
    if reopened == ROWS_AT_ONCE or orders.get(db, run_id, orders.SETTLE):
        orders.give(db, run_id, orders.RETRY, orders.Order(time.time()))


def next_slice(db: Connection, run_id: int) -> bool:
    """Goes on with what `settle` or `retry` has left. False if there was nothing to do."""
    if runs.get(db, run_id).state not in ("running", "paused"):
        return False
    if order := orders.get(db, run_id, orders.SETTLE):
        if _settle_rows(db, run_id, None, order.given, done=order.done) < ROWS_SETTLED_AT_ONCE:
            orders.drop(db, run_id, orders.SETTLE)
    elif (order := orders.get(db, run_id, orders.RETRY)) and _reopen_rows(db, run_id) < ROWS_AT_ONCE:
        orders.drop(db, run_id, orders.RETRY)
    return order is not None


def _reopen_rows(db: Connection, run_id: int) -> int:
    reopened = 0
    # Outermost first, so that a failed row is reopened before the rows of its own batches wake it.
    for batch in batches.with_rows_in(db, run_id, ("failed", "cancelled")):
        if reopened == ROWS_AT_ONCE:
            break
        reopened += reopen_batch(db, batch, ROWS_AT_ONCE - reopened)
    return reopened


def reopen_batch(db: Connection, batch: batches.Batch, most: int = -1) -> int:
    """Its failed and cancelled rows. Returns how many."""
    count = helpers.reopen(db, batch.id, most) if _can_go_on(db, batch) else 0
    if count:
        helpers.wake(db, batch.parent_id)
    return count


def wake_parents(db: Connection, run_id: int) -> None:
    """One that was in its last step when its rows were reopened has succeeded since, and would leave them unrun."""
    for batch in batches.with_rows_in(db, run_id, ("pending",)):
        helpers.wake(db, batch.parent_id)


def settle(db: Connection, run_id: int, rows: list[int] | None, *, done: bool) -> None:
    """`rows` are helper ids; None is the run itself and all of its rows."""
    run = runs.get(db, run_id)
    if restores.is_doubted(db, run_id):
        if rows:
            raise Refused(f"All of run {run.code} may have run since the backup. Settle it whole, without a row.")
        if done:
            restores.take_as_done(db, run_id)
            _reopen(db, run)
            finish(db, run_id, "succeeded", None, None)
            return
    if run.state == "cancelling" or not _settle(db, run, rows, done=done):
        raise Refused(f"Run {run.code} has no {'such unknown row' if rows else 'unknown row or step'} to settle.")
    if run.state == "failed" and journal.goes_back(db, run_id):
        orders.give(db, run_id, orders.STAY, orders.Order(time.time()))
    _reopen(db, run)


def _settle(db: Connection, run: runs.Run, rows: list[int] | None, *, done: bool) -> int:
    settled = _settle_rows(db, run.id, rows, helpers.NEVER, done=done)
    if rows is None and settled == ROWS_SETTLED_AT_ONCE:
        orders.give(db, run.id, orders.SETTLE, orders.Order(time.time(), done))
    if rows is None and run.state == "unknown" and journal.in_doubt(db, run.id):
        journal.settle(db, run.id, done=done)
        settled += 1
    return settled


def _settle_rows(db: Connection, run_id: int, rows: list[int] | None, ended_by: float, *, done: bool) -> int:
    """The named rows, or a slice of all. A word does not cover a row that became unknown after it was given."""
    settled = 0
    for batch in batches.with_rows_in(db, run_id, ("unknown",)):
        if batch.step_key is None:
            continue
        if rows is not None:
            chosen = sorted(set(helpers.in_doubt(db, batch.id)) & set(rows))
        elif room := ROWS_SETTLED_AT_ONCE - settled:
            chosen = helpers.some_in_doubt(db, batch.id, ended_by, room)
        else:
            break
        for helper_id in chosen:
            _settle_row(db, batch, helper_id, done=done)
        if chosen:
            _reopen_parents(db, batch)
        settled += len(chosen)
    return settled


def _settle_row(db: Connection, batch: batches.Batch, helper_id: int, *, done: bool) -> None:
    holder = helper_id if batch.dry_run else memory.holder_of(db, helper_id)
    if done and restores.is_doubted(db, holder):
        restores.take_as_done(db, holder)
        runs.touch(db, batches.get(db, batches.batch_and_number(holder)[0]).run_id)
    elif (record := helpers.get(db, holder)) and record.state == "unknown":
        journal.settle(db, holder, done=done)
    helpers.move(db, helper_id, "pending")


def _reopen_parents(db: Connection, batch: batches.Batch) -> None:
    """Failed ones go on from their failed step, as a failed run does, unless that would repeat finished steps."""
    helpers.wake(db, batch.parent_id)
    failed = []
    while parent := helpers.get(db, batch.parent_id):
        batch = batches.get(db, batches.batch_and_number(parent.id)[0])
        if parent.state == "failed" and batch.step_key is not None and not journal.goes_back(db, parent.id):
            failed.append(parent.id)
        elif parent.state not in OPEN_ROWS:
            return
    for helper_id in failed:
        helpers.move(db, helper_id, "pending")


def _can_go_on(db: Connection, batch: batches.Batch) -> bool:
    """A batch runs only inside its parent, and a parent that is unknown, or that another upload has, does not run."""
    while batch.step_key is not None and (parent := helpers.get(db, batch.parent_id)):
        if parent.state in ("unknown", "skipped"):
            return False
        batch = batches.get(db, batches.batch_and_number(parent.id)[0])
    return batch.step_key is not None


def _reopen(db: Connection, run: runs.Run) -> None:
    runs.set_allowance(db, run.id, None)
    if not runs.move(db, run.id, "running"):
        runs.touch(db, run.id)


def _why_not(db: Connection, run: runs.Run) -> str:
    tally = batches.own_tally(db, run.id)
    if tally.unknown or run.state == "unknown":
        return " What is unknown needs a person's word first: run its step again, or mark it as done."
    if tally.bad:
        return " Its failed rows have bad cells: correct them in the results workbook, and upload that."
    return ""
