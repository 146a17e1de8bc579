"""Checks every row of a batch, and looks up what earlier uploads did with it. It mostly runs in a child process."""

from __future__ import annotations

import contextlib
import dataclasses
import decimal
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from engine.codes import parse_helper_code
from engine.errors import shorten
from engine.packing import unpack
from engine.runs import memory as recollection
from engine.runs.forecast import Forecast, Past, unpack_report
from engine.runs.former_readings import FormerReadings
from engine.runs.helpers import Helpers
from engine.runs.rehearsal import Rehearsal
from engine.sheets.check import check_rows, shown_rows
from engine.sheets.contract import CheckedRow, Fault, Figures, Heading, Records, Report, SheetFile, ShownRow, Wants
from engine.values import Fields, as_text
from engine.workflow.addresses import address_of
from engine.workflow.needs import callee_of, needs_of
from engine.workflow.program import Program
from storage import batches, helpers, journal, memory, restores, schema
from storage.database import Connection

StoredPage = tuple[list[batches.SheetRow], list[batches.HelperRow]]
_UNKNOWN_RUN = "'Rowcall Run' names a run that this Rowcall does not have"


@dataclass
class Examination:
    source: SheetFile | Records
    helpers: Helpers
    library: Mapping[str, Program]
    database: Path
    zone: ZoneInfo
    batch_id: int = 0

    @property
    def policy(self) -> recollection.Policy:
        plan = self.helpers
        return recollection.Policy(
            plan.remembered_for or 0, plan.shape(self.library), plan.again, plan.afresh, self.zone
        )

    def _wants(self, rehearsal: Rehearsal) -> Wants:
        return dataclasses.replace(self.helpers.wants(self.library), rehearsal=lambda: rehearsal)

    def shown(self) -> Iterator[Heading | list[ShownRow] | Report]:
        return shown_rows(self.source, self.helpers.reading, self._wants(Rehearsal(self.helpers, self.library)))

    def pages(self) -> Iterator[StoredPage | Report]:
        """Pages of rows as they are stored, and last the report."""
        rehearsal = Rehearsal(self.helpers, self.library)
        wants = self._wants(rehearsal)
        with contextlib.ExitStack() as stack:
            past = None
            if self.helpers.remembered_for is not None:
                db = stack.enter_context(contextlib.closing(schema.connect_or_empty(self.database)))
                past = _Past(self, db, rehearsal, wants)
            first_row = None
            for page in check_rows(self.source, self.helpers.reading, wants, past.begin if past else None):
                if isinstance(page, Report):
                    page.findings.first_row = first_row
                    yield past.amended(page) if past else page
                    return
                links: dict[int, int] = {}
                if past:
                    page, links = past.recall(page)
                first_row = first_row or next((row.number for row in page if row.state == "pending"), None)
                yield self._stored(page, links)

    def report(self) -> Report:
        return next(page for page in self.pages() if isinstance(page, Report))

    def _stored(self, page: list[CheckedRow], links: dict[int, int]) -> StoredPage:
        base = batches.helper_id(self.batch_id, 0)
        return (
            [(base + r.number, r.cells, r.fields if r.state == "pending" else None, r.digest, r.nth) for r in page],
            [(base + r.number, r.state, r.error, r.cause, links.get(r.number)) for r in page],
        )


class _Past:
    """Ties rows to earlier uploads. If there are any, the card's figures are made again, of the rows left to run."""

    def __init__(self, examination: Examination, db: Connection, checked: Rehearsal, wants: Wants) -> None:
        self._db = db
        self._examination = examination
        self._plan = plan = examination.helpers
        self._policy = examination.policy
        self._base = batches.helper_id(examination.batch_id, 0)
        self._checked = checked
        self._remaining = Rehearsal(plan, examination.library)
        self._has_rivals = memory.has_rivals(db, plan.program.identity, examination.batch_id)
        self._decimals = [name for name, declared in wants.declared.items() if declared.type == "decimal"]
        self._figures: dict[str, Figures] = {}
        self._fates: Counter[tuple[str, str, bool, int]] = Counter()
        self._changed: dict[str, dict[str, None]] = {}
        self._their_names: dict[int, list[str]] = {}
        self._strangers = Fault(_UNKNOWN_RUN, 0, [])
        self._first_row: int | None = None
        self._former: FormerReadings | None = None

    def begin(self, outset: Report) -> None:
        if self._has_rivals and not self._plan.again:
            self._former = FormerReadings(self._db, self._plan.program.identity, self._policy.remembered_for, outset)

    def recall(self, page: list[CheckedRow]) -> tuple[list[CheckedRow], dict[int, int]]:
        links: dict[int, int] = {}
        if any(row.follows for row in page):
            page = [self._follow(row, links) if row.follows else row for row in page]
        if self._former:
            links.update(self._former.links([row for row in page if row.state != "skipped" and not row.follows]))
        if self._has_rivals:
            self._foresee([row for row in page if row.state == "pending"], links)
        return page, links

    def _follow(self, row: CheckedRow, links: dict[int, int]) -> CheckedRow:
        run_code, earlier_id = parse_helper_code(row.follows or "") or (None, 0)
        earlier = memory.named(self._db, earlier_id)
        if earlier is None or earlier.run_code != run_code:
            if self._plan.again or row.state != "pending":
                return row
            # It may well be done already, in another home or longer ago than runs are kept.
            error = (
                f"row {row.number}: run {shorten(row.follows or '')} is not known here. "
                "Clear its 'Rowcall Run' cell to run the row as new"
            )
            self._strangers.count += 1
            self._strangers.examples = [*self._strangers.examples, error][:5]
            return row._replace(state="failed", error=error, cause=_UNKNOWN_RUN)
        if earlier.workflow != self._plan.program.identity:
            return row
        links[row.number] = earlier_id
        # Identical rows are told apart by their order, which sorting a results workbook must not change.
        return row._replace(nth=earlier.nth) if earlier.digest == row.digest else row

    def _foresee(self, rows: list[CheckedRow], links: dict[int, int]) -> None:
        askers = [
            memory.Asker(self._base + row.number, False, links.get(row.number), row.digest, row.nth) for row in rows
        ]
        verdicts = {verdict.asker_id: verdict for verdict in recollection.verdicts(self._db, askers, self._policy)}
        for row in rows:
            verdict = verdicts.get(self._base + row.number)
            if verdict and verdict.holder.claimed:
                self._fates[verdict.fate, verdict.reason(self._policy.zone), verdict.runs, verdict.holder.run_id] += 1
            if verdict and not verdict.runs:
                continue
            fields = dict(zip(self._checked.names, unpack(row.fields), strict=True))
            self._first_row = self._first_row or row.number
            self._remaining.check(fields)
            self._add_up(fields)
            if (
                verdict
                and verdict.fate == "continues"
                and (self._plan.options.key or verdict.holder.digest != row.digest)
            ):
                self._compare(verdict.holder.id, fields)

    def _add_up(self, fields: Fields) -> None:
        for name in self._decimals:
            if isinstance(amount := fields.get(name), decimal.Decimal):
                self._figures.setdefault(name, Figures(name, decimal.Decimal(0), amount)).add([amount])

    def _compare(self, earlier_id: int, fields: Fields) -> None:
        """Finds the corrected columns that a finished step has already used."""
        earlier, batch_id = helpers.get(self._db, earlier_id), batches.batch_and_number(earlier_id)[0]
        assert earlier and earlier.fields
        if batch_id not in self._their_names:
            self._their_names[batch_id] = unpack_report(batches.get(self._db, batch_id).report)[0].names
        before = dict(zip(self._their_names[batch_id], unpack(earlier.fields), strict=True))
        changed = {
            name
            for name, now in fields.items()
            if now != before.get(name) and as_text(now) != as_text(before.get(name))
        }
        finished = [
            entry.key for entry in journal.of_run(self._db, earlier_id) if entry.state == "succeeded" and not entry.redo
        ]
        # A batch or a loop that has stored its rows keeps them, whatever the cells say now.
        stored = [batch.step_key or "" for batch in batches.started_by(self._db, earlier_id)]
        stored += [key.removesuffix(":rows") for key in finished if key.endswith(":rows")]
        done, with_rows = set(map(address_of, finished)), set(map(address_of, stored))
        for step, names in self._columns_used(self._plan.program, "", {}, done, with_rows):
            for name in changed & names:
                self._changed.setdefault(name, {})[step] = None

    def _columns_used(
        self, program: Program, path: str, sources: dict[str, set[str]], finished: set[str], with_rows: set[str]
    ) -> Iterator[tuple[str, set[str]]]:
        """Each finished step that is not run again, and the names that reached it, through variables too."""
        library = self._examination.library
        choices: dict[str, set[str]] = {}  # what each branch's conditions read, by the start of its steps' addresses

        def traced(names: set[str]) -> set[str]:
            return names | {source for name in names for source in sources.get(name, ())}

        for (at, step), (own_address, label, kind) in zip(program.steps, program.outline, strict=True):
            address, callee = path + own_address, callee_of(step, program, library)
            reads = [(use.at[len(at) :], use.names | use.dynamic.columns) for use in program.uses if use.step is step]
            names = {name for _, read in reads for name in read}
            if callee and address in finished:
                names |= needs_of(callee, library, self._plan.constants).names
            chosen_by = {name for start, read in choices.items() if address.startswith(start) for name in read}
            names = traced(names) | chosen_by
            if kind == "branch":
                choices[f"{address}."] = names
            for variable in step.body.sets():
                sources.setdefault(variable, set()).update(names)
            if address in with_rows or (address in finished and (step.is_action or callee)):
                yield label, names
            elif kind == "run" and any(key.startswith(f"{address}>") for key in finished | with_rows):
                if callee is None:  # the cells may even name another workflow now
                    yield label, names
                    continue
                theirs = {name: set(columns) for name, columns in sources.items()}
                for place, read in reads:
                    if place[:2] == ("run", "with"):
                        theirs.setdefault(str(place[2]), set()).update(traced(set(read)))
                for inner, used in self._columns_used(callee, f"{address}>", theirs, finished, with_rows):
                    yield inner, used | chosen_by

    def amended(self, report: Report) -> Report:
        if self._strangers.count:
            report.bad += self._strangers.count
            report.faults.insert(0, self._strangers)
            report.findings.to_run -= self._strangers.count
        if self._has_rivals:
            forecast: Forecast = self._remaining.findings()
            forecast.first_row = self._first_row
            forecast.past = [
                Past(fate, why, count, runs, run_id) for (fate, why, runs, run_id), count in self._fates.most_common(20)
            ]
            forecast.changed = {name: list(steps) for name, steps in self._changed.items()}
            report.findings, report.figures = forecast, list(self._figures.values())
        report.findings.unremembered = restores.gap_since(self._db, time.time() - self._policy.remembered_for)
        return report
