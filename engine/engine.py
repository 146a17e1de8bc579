"""The engine's one door. Each request is checked, stored and audited before it is answered."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import itertools
from collections.abc import AsyncIterator, Callable

import structlog

from engine import views
from engine.access import Forbidden, names
from engine.approvals import Approvals
from engine.audit_log import AuditLog
from engine.authoring import Authoring
from engine.codes import new_run_code
from engine.errors import BadValue, Refused
from engine.files import FileStore
from engine.library import Runnable
from engine.named_tables import NamedTables
from engine.ownership import make_private, owning
from engine.packing import pack
from engine.people import TERMINAL, Directory, Messenger, Person
from engine.records import Records, data_folder, database_path, find_row, find_run, storage_errors_refused
from engine.request import RunRequest
from engine.runs import steering
from engine.runs.addressing import require_reach, with_addresses
from engine.runs.intake import delete_batch, take_in
from engine.runs.live import LiveRun
from engine.runs.runtime import Runtime
from engine.runs.top_level import UPLOAD_KEY, UPLOAD_STEP, entrance_of, upload_helpers
from engine.schedules import Schedules
from engine.settings import Settings
from engine.sharing import Sharing
from engine.upkeep.retention import Retention
from engine.values import File
from engine.views import RowView, RunView
from engine.workflow.checks import repeatable_by_retry
from engine.workflow.program import Program
from engine.workflows import Workflows
from storage import audit, batches, questions, restores, runs, versions
from storage.database import Connection, Database

log = structlog.get_logger()


class Engine:
    """Runs are named by their code as typed. Whatever cannot be done raises Refused, and then nothing has changed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.settings = runtime.settings
        self.db = runtime.db
        self.files = runtime.files
        self.access = runtime.access
        self.authoring = Authoring(runtime.settings, runtime.db, runtime.library, self.access)
        self.sharing = Sharing(runtime.db, self.access, runtime.directory)
        self.audit_log = AuditLog(runtime.db, self.access)
        self.workflows = Workflows(runtime.settings, runtime.library, self.access)
        self.approvals = Approvals(runtime, self.access)
        self.records = Records(runtime.db)
        self.tables = NamedTables(runtime.db, self.access)
        self.schedules = Schedules(self, runtime.directory)
        self.retention = Retention(runtime.db, runtime.files, runtime.settings.keep, runtime.changed)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, settings: Settings, directory: Directory | None = None, *, serving: bool = False
    ) -> AsyncIterator[Engine]:
        """Owns the home until it closes. Then steps in flight finish, and the next process goes on from there."""
        data = data_folder(settings.home)
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(owning(data))
            with storage_errors_refused():
                db = await Database.own(database_path(settings.home), _report_trouble)
            stack.push_async_callback(db.close)
            make_private(data)
            await _take_up_backup(db, settings)
            files = FileStore(data)
            files.prepare()
            runtime = Runtime(settings, db, files, directory, serving)
            stack.push_async_callback(runtime.connections.close)
            engine = cls(runtime)
            await engine.retention.clear_half_stored()
            await stack.enter_async_context(engine.retention.alongside(regularly=serving))
            stack.push_async_callback(runtime.stop)
            yield engine

    @property
    def trouble(self) -> str | None:
        """Why nothing can be stored at the moment, such as a full disk. Work waits, and goes on by itself."""
        return self.db.writer.trouble

    def holdup(self, run: RunView | None) -> str | None:
        """Why the run cannot go on for now, to follow "Waiting, since". It goes on by itself."""
        if self.trouble:
            return f"nothing can be stored: {self.trouble}"
        return self._runtime.fleet.holdup(run.record.id) if run and self._runtime.fleet else None

    def on_change(self, listener: Callable[[int], None]) -> None:
        """It is given `record.id` when a run's state changes. The counts of a run at work change without a word."""
        self._runtime.listeners.append(listener)

    def send_through(self, messenger: Messenger) -> None:
        """For `slack` steps. Call it before anything runs."""
        self._runtime.messenger = messenger

    @property
    def at_work(self) -> list[int]:
        return list(self._runtime.live)

    async def prepare(self, person: Person, request: RunRequest, origin: str | None = None) -> RunView:
        """A draft: an upload's rows are read, checked and stored, and nothing runs. One `origin` gives one run."""
        runnable = await self.workflows.runnable(person, request.workflow)
        await self._require_authors(person, runnable.programs())
        request = dataclasses.replace(request, workflow=runnable.program.name)
        request = await with_addresses(request, runnable, self._runtime.directory)
        if not request.dry_run:
            require_reach(runnable, self._runtime.messenger)
        outline = entrance_of(request, runnable, self.settings).program.outline
        pins = [self._runtime.library.version_of(program) for program in runnable.programs()]
        record, is_new = await self.db.write(_add_draft, person, request, origin, pack(outline), pins, runnable.private)
        if is_new and request.file:
            await self._take_in(record, request, runnable)
        return await self.records.run(record.id)

    async def _take_in(self, record: runs.Run, request: RunRequest, runnable: Runnable) -> None:
        try:
            helpers = upload_helpers(request, runnable, self.settings)
            await take_in(LiveRun(self._runtime, record), record.id, UPLOAD_KEY, UPLOAD_STEP, helpers)
        except (Refused, BadValue) as error:
            await self.db.write(runs.move, record.id, "discarded", str(error))
            raise Refused(str(error)) if isinstance(error, BadValue) else error from None

    async def start(self, person: Person, run: str, *, limit: int | None = None) -> RunView:
        """With a `limit`, so many rows run and then it pauses."""
        if limit is not None and not 1 <= limit < 10**9:
            raise Refused("The limit must be at least 1 row, and under a billion.")

        def job(db: Connection, record: runs.Run) -> None:
            steering.move(db, record.id, "running", ("draft",), "start")
            if record.file_name is not None and not batches.own_tally(db, record.id).counts()["total"]:
                raise Refused(f"{record.file_name} has no rows under its header, so there is nothing to run.")
            runs.set_starter(db, record.id, person.id, person.address)
            runs.set_allowance(db, record.id, limit)
            questions.add_party(db, record.id, person.id)

        await self._steerable(person, run)
        await self._require_same_guards(person, run)
        return await self._steer(person, run, "start", job, runs_steps=True)

    async def discard(self, person: Person, run: str) -> RunView:
        view = await self._steer(
            person, run, None, lambda db, r: steering.move(db, r.id, "discarded", ("draft",), "discard")
        )
        for batch in view.batches:
            await delete_batch(self.db, batch.id)
        return view

    async def pause(self, person: Person, run: str) -> RunView:
        reason = f"Paused by {person.address}"
        return await self._steer(
            person, run, "pause", lambda db, r: steering.move(db, r.id, "paused", ("running",), "pause", reason)
        )

    async def resume(self, person: Person, run: str) -> RunView:
        """A paused run, or one that an earlier process left running."""

        def job(db: Connection, record: runs.Run) -> None:
            if record.id in live or runs.get(db, record.id).state not in ("running", "cancelling"):
                steering.move(db, record.id, "running", ("paused",), "resume")
                runs.set_allowance(db, record.id, None)

        live = self.at_work
        return await self._steer(person, run, "resume", job, runs_steps=True)

    async def cancel(self, person: Person, run: str) -> RunView:
        """Reaches every descendant. Steps in flight finish."""
        states = ("running", "paused")
        return await self._steer(
            person, run, "cancel", lambda db, r: steering.move(db, r.id, "cancelling", states, "cancel")
        )

    async def retry(self, person: Person, run: str, *, unknown_too: bool = False, latest: bool = False) -> RunView:
        """Failed and cancelled rows go on from the step where they stopped; with `latest`, under the newest version."""
        pins = await self._latest_versions(person, run) if latest else []

        def job(db: Connection, record: runs.Run) -> bool:
            has_more = steering.retry(db, record.id, unknown_too=unknown_too)
            for version in pins:
                versions.pin(db, record.id, version, replace=True)
            if latest:
                runs.next_edition(db, record.id)
                questions.withdraw_all(db, record.id)
                questions.add_party(db, record.id, person.id)
            return has_more

        action = "retry" + " with unknown steps" * unknown_too + " under the latest version" * latest
        return await self._steer(person, run, action, job, runs_steps=True, reopens=True, repins=latest)

    async def settle(self, person: Person, run: str, *, done: bool, rows: list[str] | None = None) -> RunView:
        """A person's word on unknown steps: done, or to run again. `rows` are numbers or ids; None is all."""

        def job(db: Connection, record: runs.Run) -> None:
            steering.settle(db, record.id, [find_row(db, record, row).id for row in rows] if rows else None, done=done)

        action = ("mark as done" if done else "run unknown steps again") + (f": row {', '.join(rows)}" if rows else "")
        return await self._steer(person, run, action, job, runs_steps=True, reopens=True)

    async def inspect(self, person: Person, run: str) -> RunView:
        """After this, `records` may be asked for more of the same run."""
        return await self.records.run((await self._steerable(person, run)).id)

    async def inspect_row(self, person: Person, run: str, row: int | None = None) -> RowView:
        """As `records.row`. The owner of a helper run may see that row, and nothing else of its batch."""
        try:
            await self._steerable(person, run)
        except Forbidden:
            with contextlib.suppress(Refused):
                view = await self.records.row(run, row)
                if view.owner and names(view.owner, person):
                    return view
            raise
        return await self.records.row(run, row)

    async def runs_of(self, person: Person, count: int = 10) -> list[RunView]:
        """The latest that the person started or owns."""
        return await self.db.read(
            lambda db: [
                views.run_view(db, run, brief=True) for run in runs.latest_of(db, person.id, person.address, count)
            ]
        )

    async def repeated_by_retry(self, run: str) -> list[str]:
        """The steps that are done only once, and that a retry would do again since it goes back to a checkpoint."""
        pinned = {program.name: program for program in await self._pinned(run)}
        return [label for program in pinned.values() for label in repeatable_by_retry(program, self.settings, pinned)]

    async def recover(self) -> list[str]:
        """Goes on with every run that an earlier process left at work."""
        interrupted = await self.db.read(runs.in_states, ("running", "cancelling"))
        for record in interrupted:
            if record.id not in self._runtime.live:
                self._runtime.attend(record.id)
        return [record.code for record in interrupted]

    async def wait(self, run: str) -> RunView:
        """Until it has ended or is paused, with nothing in flight; or until the engine is stopped."""
        record = await self.db.read(find_run, run)
        while supervisor := self._runtime.live.get(record.id):
            await asyncio.wait([supervisor.task])
        await self.db.writer.durable()
        return await self.records.run(record.id)

    async def stop(self) -> None:
        await self._runtime.stop()

    async def _steer(
        self,
        person: Person,
        run: str,
        action: str | None,
        job: Callable[[Connection, runs.Run], bool | None],
        *,
        runs_steps: bool = False,
        reopens: bool = False,
        repins: bool = False,
    ) -> RunView:
        record = await self._steerable(person, run)
        if runs_steps:
            await self.access.require_run(person, record.workflow)
            if not repins and person is not TERMINAL:
                await self.access.require_authors(await self._pinned(run))

        def audited(db: Connection) -> bool | None:
            has_more_to_retry = job(db, find_run(db, record.code))  # it may have expired meanwhile
            if action:
                verb, _, detail = action.partition(": ")
                audit.record(db, person.address, verb, record.workflow, record.code, detail)
            return has_more_to_retry

        if reopens and (supervisor := self._runtime.live.get(record.id)):
            supervisor.was_reopened = True
        if await self.db.write(audited):
            while await self.db.write(steering.retry_more, record.id):
                pass
        log.info("run steered", run=record.code, action=(action or "discard").partition(":")[0], by=person.id)
        self._runtime.attend(record.id)
        self._runtime.changed(record.id)
        return await self.records.run(record.id)

    async def _steerable(self, person: Person, run: str) -> runs.Run:
        record = await self.db.read(find_run, run, person)
        await self.access.require_steering(person, record)
        return record

    async def _require_authors(self, person: Person, programs: list[Program]) -> None:
        if person is not TERMINAL:
            await self.access.require_authors(programs)

    async def _pinned(self, run: str) -> list[Program]:
        pinned = await self.db.read(lambda db: versions.pinned(db, find_run(db, run).id))
        return [await self._runtime.library.stored(version_id) for version_id in pinned.values()]

    async def _require_same_guards(self, person: Person, run: str) -> None:
        """An old card must not be a way round an approval that has been added since."""
        for old in await self._pinned(run) if person is not TERMINAL else ():
            now = (await self._runtime.library.runnable(old.name)).program
            if now.guards != old.guards:
                raise Refused(
                    f"What '{old.name}' needs approval for has changed since this was checked. Ask for it again."
                )

    async def _latest_versions(self, person: Person, run: str) -> list[versions.Version]:
        view, library = await self.inspect(person, run), self._runtime.library
        pins: list[versions.Version] = []
        for old in await self._pinned(run):
            new = await library.runnable(old.name)
            if new.program.shape != old.shape:
                raise Refused(
                    f"The latest '{old.name}' has other steps, or another order, than the version that run {view.id} "
                    "used, so it cannot tell what is done. Retry with the old version, or start a new run."
                )
            if old.name == view.workflow:
                _require_columns(view, new, self.settings)
            await self._require_authors(person, new.programs())
            pins += map(library.version_of, new.programs())
        return pins


def _require_columns(view: RunView, latest: Runnable, settings: Settings) -> None:
    """The rows were stored with only the columns, and in the types, that the old version used."""
    entrance_of(view.request, latest, settings)
    if view.is_upload and view.batches:
        wants = upload_helpers(view.request, latest, settings).wants(latest.callees)
        if missing := sorted(
            (wants.implied | wants.declared.keys()) - wants.supplied - set(view.batches[0].report.names)
        ):
            raise Refused(
                f"The latest '{view.workflow}' also uses '{missing[0]}'. Upload the results workbook to go on with it."
            )


def _add_draft(
    db: Connection,
    person: Person,
    request: RunRequest,
    origin: str | None,
    outline: bytes,
    pins: list[versions.Version],
    private: bool | None,
) -> tuple[runs.Run, bool]:
    if origin and (known := runs.with_origin(db, origin)):
        return known, False
    codes = (new_run_code(4 + tries // 3) for tries in itertools.count())
    is_person = request.owner and "@" in request.owner and not any(mark in request.owner for mark in "{[")
    new = runs.NewRun(
        code=next(code for code in codes if not runs.with_code(db, code)),
        origin=origin,
        workflow=request.workflow,
        file_name=request.file.name if request.file else None,
        starter=person.id,
        starter_address=person.address,
        owner=request.owner if request.owner and is_person else person.address,
        dry_run=request.dry_run,
        request=request.pack(),
        outline=outline,
        start_at=request.start_at,
        private=private,
    )
    run_id = runs.add(db, new)
    questions.add_party(db, run_id, person.id)
    for version in pins:
        versions.pin(db, run_id, version)
    for file in (request.file, *request.inputs.values()):
        if isinstance(file, File):
            runs.keep_file(db, run_id, file.hash)
    return runs.get(db, run_id), True


async def _take_up_backup(db: Database, settings: Settings) -> None:
    if taken := await db.read(restores.awaiting):
        from engine.upkeep.restore import take_up

        doubted = await db.write(take_up, taken, settings.timezone)
        log.warning("Started from a backup. What may have run since it was taken is now unknown", runs=doubted)


def _report_trouble(trouble: str | None) -> None:
    if trouble:
        log.error(
            "Nothing can be stored, so no step is started. Work goes on by itself once this is mended", cause=trouble
        )
    else:
        log.warning("Storing works again")
