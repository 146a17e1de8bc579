from __future__ import annotations

from typing import TYPE_CHECKING

from engine.runs.signals import Jump
from engine.steps.kind import Control, Outputs
from engine.workflow.spec import Name

if TYPE_CHECKING:
    from engine.runs.interpreter import Scope
    from engine.workflow.model import Step


class GoTo(Control):
    """Goes on at the step with this id, in this list or an enclosing one. In a branch's arm, `merge` ends the arm."""

    kind = "go-to"
    whole = "target"

    target: Name

    async def run(self, scope: Scope, step: Step, key: str) -> Outputs:
        raise Jump(self.target)
