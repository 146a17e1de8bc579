"""Something wrong in a workflow's file."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True, slots=True)
class Problem:
    line: int
    message: str
    warning: bool = False  # a workflow with only warnings can run

    def in_file(self, file: str) -> str:
        """`file:line: what is wrong, and how to mend it`."""
        return f"{file}:{self.line}: {'warning: ' if self.warning else ''}{self.message}"
