"""A batch's results workbook, from the database. This runs in a child process."""

import contextlib
from pathlib import Path

from engine.codes import helper_code
from engine.errors import Refused
from engine.runs.forecast import unpack_report
from engine.sheets.workbooks.results import write_results
from engine.sheets.workbooks.shapes import ResultRow, ResultsSheet
from storage import batches, helpers, runs, schema
from storage.states import OPEN_ROWS

_MOST_CAUSES = 100


def write_batch(database: Path, batch_id: int, path: Path) -> None:
    with contextlib.closing(schema.connect(database, read_only=True)) as db:
        db.execute("BEGIN")  # the counts and the rows are of one moment
        batch = batches.get(db, batch_id)
        run = runs.get(db, batch.run_id)
        report, forecast = unpack_report(batch.report)
        causes = batches.commonest_causes(db, batch_id, _MOST_CAUSES)
        sheet = ResultsSheet(
            title="Dry run: nothing was changed" if run.dry_run else "",
            workflow=run.workflow,
            run=run.code,
            file=run.file_name or batch.label,
            columns=report.columns,
            outputs=forecast.outputs,
            counts=batches.tally(db, batch_id).counts(),
            causes=[(cause.cause, cause.total) for cause in causes if cause.state in ("failed", "unknown")],
        )
        try:
            write_results(path, sheet, (_row(run.code, helper) for helper in helpers.of_batch(db, batch_id)))
        except OSError as error:
            raise Refused(f"{path.name} cannot be written: {error.strerror}. Is it open, or the disk full?") from None


def _row(run_code: str, helper: helpers.Helper) -> ResultRow:
    is_open = helper.state in OPEN_ROWS
    return ResultRow(
        number=batches.batch_and_number(helper.id)[1],
        state="pending" if is_open else helper.state,
        error="it has not finished yet" if is_open else helper.error,
        run=helper_code(run_code, helper.id),
        cells=helper.cells,
        outputs=helper.outputs,
        hidden=helper.cause == "hidden",
    )
