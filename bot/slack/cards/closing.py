"""The message that tells the starter how a run ended, and what they can do about it."""

from collections.abc import Iterator

from bot import wording
from bot.slack.blocks import Block, button, buttons, confirmation, context, labelled, modal, section, select
from bot.slack.cards import parts
from bot.slack.cards.message import Message, message, notice
from bot.slack.cards.parts import MARKS
from bot.slack.text import code_block, inert
from bot.wording import count_of
from engine.codes import helper_code
from engine.errors import shorten
from engine.views import RunView
from storage.batches import helper_id

ROWS_SETTLED_AT_ONCE = 40
_ENDINGS = {"succeeded": "succeeded", "failed": "failed", "unknown": "stopped in doubt", "cancelled": "was cancelled"}


def closing_message(run: RunView, starter: str, repeated: list[str], *, in_full: bool, with_results: bool) -> Message:
    ending = "has finished" if run.batches and run.state != "cancelled" and not parts.reason(run) else None
    title = f"<@{starter}>, {parts.subject(run)} {ending or _ENDINGS[run.state]}"
    mark = MARKS["succeeded"] if run.went_well else ":warning:" if ending else MARKS[run.state]
    why = parts.reason(run) if in_full else None
    outputs = "\n".join(f"{name}: {wording.value(value)}" for name, value in run.outputs.items())
    return message(
        f"{title}: {parts.plain_counts(run.counts)}" if run.batches else title,
        section(f"{mark} {title}" + (f"\n>{inert(' '.join(why.split()), 900)}" if why else "")),
        *parts.batches(run, in_full),
        parts.nested(run),
        section(code_block(outputs)) if outputs and with_results else None,
        section(_doubt(run)) if run.can_settle else None,
        buttons(retry_button(run, repeated), *_settling(run)),
        context(parts.dotted(f"Run `{run.id}`", parts.schedule(run), " ".join(_footnote(run, in_full, with_results)))),
    )


def retry_button(run: RunView, repeated: list[str]) -> Block | None:
    if not run.can_retry:
        return None
    warning = f"It goes back to a checkpoint, so these steps may be done a second time: {', '.join(repeated)}."
    confirm = confirmation("Repeat finished steps?", warning, "Retry") if repeated else None
    return button("Retry failed", "retry", parts.run_value(run), style="primary", confirm=confirm)


def confirm_retry(run: RunView, repeated: list[str]) -> Message:
    text = f":warning: Retrying `{run.id}` may do these steps a second time: {inert(', '.join(repeated), 1000)}."
    return message(text, section(text), buttons(retry_button(run, repeated)))


def settling_form(run: RunView) -> Block:
    choices = [("again", "It did not happen: run it again"), ("done", "It happened: mark it as done")]
    own = [
        (
            helper_code(run.id, helper_id(batch.id, row)),
            f"Row {row}" + f" of {batch.label}" * (len(run.batches) > 1),
            why,
        )
        for batch in run.batches
        for row, why in batch.unknown_rows
    ]
    nested = [
        (row.id, f"Row {row.number} of {row.label}, under row {row.parent_row} ({row.id})", row.error)
        for row in run.nested_unknown
    ]
    rows = [
        labelled(label, select(code, choices, placeholder="Leave it unknown"), hint=shorten(error, 300), optional=True)
        for code, label, error in (own + nested)[:ROWS_SETTLED_AT_ONCE]
    ]
    more = run.tally.unknown + run.nested.unknown - len(rows)
    return modal(
        "Settle unknown rows",
        [
            section("Look up each row in the other system, and say what you found."),
            *rows,
            context(f"{count_of(more, 'more row')} can be settled after these.") if more > 0 else None,
        ],
        callback_id="settle",
        submit="Settle",
        metadata=run.id,
    )


def no_workbook(run: RunView, why: str, what: str = "results workbook") -> Message:
    return notice(
        f":warning: I could not attach the {what}. {inert(why, 600)}\n"
        f"The results are kept: ask for them with {parts.command(f'results {run.id}')}."
    )


def _doubt(run: RunView) -> str:
    rows = run.tally.unknown + run.nested.unknown
    which = f"For {count_of(rows, 'row')}, a" if rows else "A"
    return (
        f"{MARKS['unknown']} *{which} step may or may not have happened.* "
        "I will not repeat it unasked. Check in the other system, then tell me."
    )


def _settling(run: RunView) -> Iterator[Block]:
    if not run.can_settle:
        return
    value, rows = parts.run_value(run), run.tally.unknown + run.nested.unknown
    again = confirmation("Run them again?", "Wherever the step did happen, it will happen twice.", "Run again")
    done = confirmation("Mark as done?", "The step will not run again, and the steps after it will run.", "Mark done")
    yield button("Run unknown again", "settle-again", value, confirm=again)
    yield button("Mark unknown as done", "settle-done", value, confirm=done)
    if rows > 1 and run.can_settle_singly:
        yield button("Settle one by one", "settle-singly", value)


def _footnote(run: RunView, in_full: bool, with_results: bool) -> Iterator[str]:
    if run.record.dry_run:
        yield "Nothing was changed."
    if not with_results and (run.batches or run.outputs or not in_full):
        yield f":lock: The {'results' if in_full else 'details'} go to the starter by DM."
    elif run.batches:
        yield "The results workbook follows in the thread."
    if run.tally.cancelled:
        yield "*Retry failed* runs the cancelled rows too."
    if run.is_upload and run.tally.failed and not run.record.dry_run:
        yield "To mend cells, correct them in the workbook and upload it: finished rows will not run again."
