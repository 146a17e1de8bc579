"""The host of a dry run: it performs reads, records the other steps without performing them, and waits for nothing."""

import contextlib
import time
from collections.abc import AsyncIterator
from datetime import datetime

from engine.runs.embedded import EmbeddedHost
from engine.runs.host import NOT_PERFORMED
from engine.runs.interpreter import Scope
from engine.runs.journal import Entry
from engine.runs.signals import Deadline
from engine.steps.kind import Outputs, Request
from engine.workflow.model import Step
from engine.workflow.program import Program
from engine.workflow.templates import holds_placeholder


class DryHost(EmbeddedHost):
    __slots__ = ()

    async def perform(self, step: Step, key: str, request: Request, scope: Scope) -> Outputs:
        if self.live.manner(step).effect == "read" and not holds_placeholder(request):
            return await super().perform(step, key, request, scope)
        self.check(scope.deadline)
        self.journal.write(key, Entry(step.label, step.body.kind, "rehearsed", now := time.time(), now, request))
        return NOT_PERFORMED

    async def sleep(self, step: Step, key: str, when: float | datetime, deadline: Deadline | None) -> None:
        return

    async def ask(self, step: Step, key: str, people: list[str], text: str, scope: Scope) -> Outputs:
        self.note(step, key, "running", request={"by": people, "text": text})
        return scope.program.placeholders(step)

    @contextlib.asynccontextmanager
    async def turn(self, program: Program, key: str, deadline: Deadline | None) -> AsyncIterator[None]:
        yield
