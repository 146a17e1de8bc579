"""Who is acting, and the one small protocol through which the engine reaches people."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    email: str = ""
    name: str = ""
    is_admin: bool = False  # of the workspace
    is_member: bool = True  # not a guest, a bot, deactivated or from another organisation

    @property
    def address(self) -> str:
        return self.email or self.id


TERMINAL = Person("terminal", name="the terminal", is_admin=True)
"""The terminal is the admin's: whoever can run commands in the home can also edit it."""


class Directory(Protocol):
    async def find(self, who: str) -> Person | None:
        """By address or id."""

    async def members(self, group: str) -> frozenset[str]:
        """The ids in a user group, named by its id or handle; empty if there is no such group."""
