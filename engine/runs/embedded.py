"""The host that runs workflows in this process, and journals each result."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from engine.errors import BadValue
from engine.runs import asking
from engine.runs.helpers import Helpers
from engine.runs.host import NOT_PERFORMED
from engine.runs.interpreter import Scope
from engine.runs.journal import Entry, Journal, TopLevelJournal
from engine.runs.performing import INTERRUPTED, Performance
from engine.runs.rest import Rest
from engine.runs.signals import Deadline, Doubt, Failure, Halted, Overdue, Parked
from engine.runs.tables import pages_of
from engine.steps.kind import Outputs, Page, Request
from engine.values import Fields, Table
from engine.workflow.addresses import caller_of
from engine.workflow.model import Step
from engine.workflow.program import Program
from engine.workflow.templates import Unforeseen
from storage import journal
from storage.helpers import NEVER

if TYPE_CHECKING:
    from engine.runs.batch import Batch
    from engine.runs.live import LiveRun

T = TypeVar("T")

NOT_CHECKED = "not checked further: what comes next depends on a step that a dry run does not perform"
_SECONDS_BETWEEN_BREATHS = 0.005


class Outcome(NamedTuple):
    state: str
    error: str | None = None
    cause: str | None = None
    outputs: Outputs | None = None
    retry_keys: Sequence[str] = ()
    overdue: bool = False


class _Started(NamedTuple):
    batch: Batch
    task: asyncio.Task[None]
    is_replayed: bool  # the run has waited for it before, and will not again, though a retry may have reopened rows


class EmbeddedHost:
    """One run's or helper's, for as long as it is in memory."""

    __slots__ = (
        "_batches", "_describe", "_doubt", "_last_breath", "_passed", "_workers", "journal", "live", "rest", "run_id",
        "started", "writer",
    )  # fmt: skip

    def __init__(
        self,
        live: LiveRun,
        run_id: int,
        past: Iterable[journal.Stored],
        started: float | None,
        describe: Callable[[EmbeddedHost], Fields],
        workers: asyncio.Semaphore | None = None,
    ) -> None:
        self.live = live
        self.run_id = run_id
        self.writer = live.runtime.db.writer
        self.journal = (TopLevelJournal if run_id == live.id else Journal)(self.writer, run_id, past)
        self.started = self._last_breath = started or (past and self.journal.began()) or time.time()
        self.rest: Rest | None = None
        self._describe = describe
        self._workers = workers
        self._doubt: Doubt | None = None
        self._batches: dict[str, _Started] | None = None
        self._passed: dict[str, str] | None = None  # the workflows that it replayed without their turn, by path

    async def execute(self, scope: Scope, is_guarded: bool = False) -> Outcome:
        """Runs the workflow, and every batch that it starts, to the end. Raises Halted or Parked."""
        try:
            if is_guarded:
                await self.admit(scope.program, "", None)
            outcome = Outcome("succeeded", None, None, await scope.run())
        except Failure as failure:
            outcome = Outcome("failed", str(failure), failure.cause, None, failure.keys)
        except Overdue as overdue:
            message = overdue.deadline.message
            outcome = Outcome("failed", message, message, None, scope.rewound(), overdue=True)
        except Doubt as doubt:
            outcome = Outcome("unknown", str(doubt), doubt.cause)
        except Unforeseen:
            outcome = Outcome("skipped", NOT_CHECKED, NOT_CHECKED)
        finally:
            if self._batches:
                await self._outlast_batches()
        return self.unless_in_doubt(outcome) if self.journal.doubts else outcome

    def unless_in_doubt(self, outcome: Outcome) -> Outcome:
        """However a run ends, a step that may have happened makes it unknown."""
        if not self.journal.doubts or outcome.state == "unknown":
            return outcome
        entry = self.journal.get(min(self.journal.doubts))
        assert entry
        doubt = self.in_doubt(entry)
        return Outcome("unknown", str(doubt), doubt.cause)

    @property
    def was_interrupted(self) -> bool:
        """Whether it is unknown only because the process was killed, which says nothing of the rows to come."""
        return self._doubt is not None and self._doubt.cause.endswith(INTERRUPTED)

    @property
    def code(self) -> str:
        return self.live.code_of(self.run_id)

    @property
    def constants(self) -> Fields:
        return self.live.runtime.settings.variables

    def facts(self) -> Fields:
        return self._describe(self)

    def check(self, deadline: Deadline | None) -> None:
        """Raises whatever forbids another step."""
        if self._doubt:
            raise self._doubt
        if self.live.halted:
            raise Halted
        if deadline and time.time() >= deadline.at:
            raise Overdue(deadline)

    def in_doubt(self, entry: Entry) -> Doubt:
        """Stops the run's other arms too."""
        error, cause = entry.error or INTERRUPTED, entry.cause or INTERRUPTED
        self._doubt = Doubt(f"{entry.label}: {error}", f"{entry.label}: {cause}")
        if self.rest:
            self.rest.stir()
        return self._doubt

    def recall(self, key: str) -> Outputs | None:
        if (entry := self.journal.get(key)) is None:
            return None
        match entry.state:
            case "succeeded" | "performed":
                return entry.outputs or {}
            case "rehearsed":
                return NOT_PERFORMED
            case "failed":
                raise Failure(entry.error or "", entry.cause or "", [key], entry.outputs)
            case "unknown":
                raise self.in_doubt(entry)
        return None

    def awaits_verdict(self, key: str) -> bool:
        entry = self.journal.get(key)
        return entry is not None and entry.state == "performed"

    def cannot_judge(self, key: str, error: BadValue) -> Exception:
        entry = self.journal.get(key)
        assert entry
        if entry.effect is None:
            return error  # a read
        fault = "the step was performed, but `expect` cannot tell how it went"
        self.journal.end(key, entry, "unknown", f"{fault}: {error}", f"{fault}: {error.cause}")
        return self.in_doubt(entry)

    def note(
        self,
        step: Step,
        key: str,
        state: str,
        outputs: Outputs | None = None,
        request: Request | None = None,
        failure: Failure | None = None,
    ) -> None:
        now = time.time()
        if (entry := self.journal.get(key)) is None:
            entry = Entry(step.label, step.body.kind, state, now, None, request)
        elif state == "running" or key in self.journal.doubts or (entry.state, entry.outputs) == (state, outputs):
            return
        if state != "running":
            entry.state, entry.outputs, entry.ended = state, outputs, now
            entry.error, entry.cause = (str(failure), failure.cause) if failure else (None, None)
        self.journal.write(key, entry)

    def perform(self, step: Step, key: str, request: Request, scope: Scope) -> Coroutine[Any, Any, Outputs]:
        return Performance(self, step, key, request, scope.program).run(scope.deadline)

    async def sleep(self, step: Step, key: str, when: float | datetime, deadline: Deadline | None) -> None:
        if (entry := self.journal.get(key)) is None:
            zone = self.live.runtime.settings.timezone
            until = (
                when.replace(tzinfo=when.tzinfo or zone).timestamp()
                if isinstance(when, datetime)
                else time.time() + when
            )
            shown = {"until": datetime.fromtimestamp(round(min(until, 2e11)), zone)}
            entry = Entry(step.label, step.body.kind, "running", time.time(), request=shown, until=until)
            self.journal.write(key, entry)
        await self.wait_until(entry.until or 0, deadline)

    async def ask(self, step: Step, key: str, people: list[str], text: str, scope: Scope) -> Outputs:
        return await asking.ask(
            self, step, key, scope.program, people, text, scope.fields.get("columns"), scope.deadline
        )

    async def admit(self, program: Program, key: str, deadline: Deadline | None) -> None:
        if (call := self.journal.get(key)) is None or call.state != "succeeded":
            await asking.admit(self, key, asking.Entries(program, 1), deadline)

    def time_after(self, key: str, seconds: float) -> float:
        if (entry := self.journal.get(key)) is None:
            entry = Entry("deadline", "deadline", "succeeded", now := time.time(), until=now + seconds)
            self.journal.write(key, entry)
        return entry.until or 0

    def resting(self) -> Rest:
        if self.rest is None:
            self.rest = Rest(self.live, self._workers)
        return self.rest

    async def wait_until(self, until: float, deadline: Deadline | None) -> None:
        if deadline and deadline.at < until:
            until = NEVER  # even when both have passed by the time that the run wakes
        while time.time() < until:
            self.check(deadline)
            await self.resting().wait(min(until, deadline.at) if deadline else until)

    async def breathe(self, deadline: Deadline | None) -> None:
        if time.time() - self._last_breath < _SECONDS_BETWEEN_BREATHS:
            return
        await (self.writer.durable() if self.writer.is_behind else asyncio.sleep(0))
        self._last_breath = time.time()
        # What was done in time is not overdue for being replayed late.
        self.check(deadline if deadline and self.journal.is_live and not self._was_kept(deadline) else None)

    def _was_kept(self, deadline: Deadline) -> bool:
        """Whether the step that it was set for has already ended before it."""
        step = self.journal.get(caller_of(deadline.key.rpartition(":")[0]))
        return bool(step and step.ended and step.ended < deadline.at)

    async def together(self, arms: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
        rest, left = self.resting(), len(arms)
        rest.busy += left - 1

        async def strand(arm: Coroutine[Any, Any, T]) -> tuple[T]:
            nonlocal left
            try:
                return (await arm,)  # wrapped, since an arm's result may itself be an exception
            finally:
                left -= 1
                if left:  # the last one carries on as the run itself
                    rest.strand_stops()

        results = await asyncio.gather(*map(strand, arms), return_exceptions=True)
        if errors := [result for result in results if isinstance(result, BaseException)]:
            raise min(
                errors,
                key=lambda error: (isinstance(error, Parked), isinstance(error, Halted), not isinstance(error, Doubt)),
            )
        return [result[0] for result in results if not isinstance(result, BaseException)]

    def _has_ended(self, key: str) -> bool:
        entry = self.journal.get(key)
        return entry is not None and entry.state in ("succeeded", "failed")

    @contextlib.asynccontextmanager
    async def turn(self, program: Program, key: str, deadline: Deadline | None) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            if self._has_ended(caller_of(key)):
                self._pass_turn(key, program)  # only replayed, and a later call of this same run may have the turn
            else:
                try:
                    await stack.enter_async_context(self.live.runtime.turns.held(self, program.name, key, deadline))
                except Overdue:
                    if self.journal.is_live:
                        raise
                    self._pass_turn(key, program)  # it may have ended in time, and can begin no step now
            try:
                yield
            finally:
                if self._batches and not self._turns_passed(key):
                    for at, started in list(self._batches.items()):
                        if started.is_replayed and at.startswith(key):
                            await self._await_batch(started.task, None)

    def _pass_turn(self, path: str, program: Program) -> None:
        self._passed = self._passed or {}
        self._passed[path] = program.name

    def _turns_passed(self, key: str) -> list[str]:
        """Of the calls around a step, outermost first. Its retried rows must take these for themselves."""
        return [workflow for path, workflow in (self._passed or {}).items() if key.startswith(path)]

    async def program(self, name: str, caller: Program) -> Program:
        return await self.live.callee(name, caller)

    def pages(self, table: Table) -> AsyncIterator[Page]:
        return pages_of(table, self.live.runtime.db)

    async def start_batch(self, step: Step, key: str, helpers: Helpers, deadline: Deadline | None) -> Outputs:
        from engine.runs.batch import Batch  # which in turn makes a host for each row

        batch = await Batch.of_step(self, step, key, helpers, deadline)
        self.note(step, key, "running")
        await batch.pass_guards(key, deadline)
        is_awaited = not getattr(step.body, "complete_immediately", False)
        outputs = {} if is_awaited else (await batch.standing())[0]
        is_replayed = self._has_ended(key) and (is_awaited or _is_awaited_later(step, helpers.callers[-1]))
        self.resting().busy += 1
        self._batches = self._batches or {}
        self._batches[key] = _Started(
            batch, asyncio.create_task(self._keep_going(batch, key, is_replayed)), is_replayed
        )
        return outputs

    async def _keep_going(self, batch: Batch, key: str, is_replayed: bool) -> None:
        rest = self.resting()

        async def drive() -> None:
            while (wake_at := await batch.drive()) is not None:
                await rest.wait(wake_at)

        try:
            if is_replayed and (passed := self._turns_passed(key)):
                await self.live.runtime.turns.for_retried_rows(self, passed, key, batch.id, drive)
            else:
                await drive()
        finally:
            rest.stir()
            rest.strand_stops()

    async def finish_batch(self, key: str, deadline: Deadline | None) -> tuple[Outputs, dict[str, int]]:
        assert self._batches
        batch, task, _ = self._batches[key]
        await self._await_batch(task, deadline)
        return await batch.standing()

    async def _await_batch(self, task: asyncio.Task[None], deadline: Deadline | None) -> None:
        while not task.done():
            if deadline and time.time() >= deadline.at:
                raise Overdue(deadline)
            try:
                await self.resting().wait(deadline.at if deadline else NEVER)
            except Halted:
                await asyncio.wait([task])  # its last rows may be the ones in flight
        task.result()

    async def _outlast_batches(self) -> None:
        assert self._batches
        tasks = [started.task for started in self._batches.values()]
        try:
            for task in tasks:
                await self._await_batch(task, None)
        finally:
            await asyncio.gather(*tasks, return_exceptions=True)


def _is_awaited_later(step: Step, program: Program) -> bool:
    return step.id is not None and any(getattr(other.body, "batch", None) == step.id for _, other in program.steps)
