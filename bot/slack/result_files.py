"""The files that a run may hand back in Slack."""

from collections.abc import Iterator
from pathlib import Path

from bot.slack.cards.closing import workbook_name
from engine.records import Records
from engine.views import RunView


def result_files(run: RunView) -> Iterator[tuple[str, str, int | None]]:
    """Each one's sort, name and batch. Only writing a ZIP tells whether there is anything to put in it."""
    for batch in run.batches:
        yield "workbook", (name := workbook_name(run, batch)), batch.id
        yield "files", f"{name.removesuffix('.xlsx')}.zip", batch.id
    if run.record.started and not run.is_upload:  # an upload has no steps but its rows'
        again = f"-round-{run.record.round}" if run.record.round > 1 else ""
        yield "files", f"{run.workflow}-files-{run.id}{again}.zip", None


async def write_result_file(records: Records, run: str, batch_id: int | None, path: Path) -> bool:
    """By the path's ending. False when there was nothing to write."""
    if path.suffix == ".zip":
        return bool(await records.write_files(run, path, batch_id))
    await records.write_results(run, path, batch_id)
    return True
