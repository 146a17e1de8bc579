"""What each check is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from engine.workflow.flow import Flow
from engine.workflow.loading import Loaded
from engine.workflow.model import Pacing, Step
from engine.workflow.program import Program, Use
from engine.workflow.spec import Location

if TYPE_CHECKING:
    from engine.settings import Settings


class Finding(NamedTuple):
    at: Location
    message: str
    warning: bool = False


@dataclass
class Subject:
    """A workflow, or the inline steps of one of its batches."""

    program: Program
    loaded: Loaded
    library: Mapping[str, Program]
    settings: Settings

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.program, self.loaded.is_damaged)

    @cached_property
    def uses(self) -> list[Use]:
        return uses_with_batches(self.program)


def batches_in(program: Program) -> list[tuple[Location, Pacing]]:
    batches: list[tuple[Location, Pacing]] = [(("batch",), program.workflow.batch)]
    return batches + [((*at, step.body.kind), step.body) for at, step in program.steps if isinstance(step.body, Pacing)]


def uses_with_batches(program: Program) -> list[Use]:
    """The program's own, and the `run-name` and `owner` that it gives to helpers."""
    return program.uses + [
        Use((*at, key), template, template.names)
        for at, batch in batches_in(program)
        for key, template in (("run-name", batch.run_name), ("owner", batch.owner))
        if template
    ]


def lineage(program: Program) -> Iterator[Program]:
    """Itself, and each program that it is inline in."""
    yield program
    if program.parent:
        yield from lineage(program.parent)


def is_call(step: Step) -> bool:
    """Whether it starts another workflow, named or inline."""
    return "workflow" in type(step.body).model_fields
