from __future__ import annotations

from typing import TYPE_CHECKING

from engine.runs.entrance import Entrance, rendered
from engine.steps.kind import Control, Outputs
from engine.workflow.spec import Name
from engine.workflow.templates import Template, Tree

if TYPE_CHECKING:
    from engine.runs.interpreter import Scope
    from engine.workflow.model import Step


class Run(Control):
    """Runs a sub-workflow to its end. Its outputs become the step's, and the step fails if it does."""

    kind = "run"

    workflow: Template
    with_: dict[Name, Tree] = {}
    """Values for its inputs and variables. The others are this run's fields of the same name, or its defaults."""

    def output_names(self) -> None:
        return None

    async def run(self, scope: Scope, step: Step, key: str) -> Outputs:
        program = await scope.callee(key, self.workflow)
        given = await scope.render(key, rendered, self.with_)
        scope.host.note(step, key, "running", request={"workflow": program.name, "with": given})
        entrance = Entrance(program, scope.fields, given, scope.from_columns, scope.host.constants)
        if program.workflow.batch.approval:
            await scope.host.admit(program, key, scope.deadline)
        return await scope.call(entrance, key)
