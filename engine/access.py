"""Who may do what. Every rule is here, and every request is checked again."""

from collections.abc import Iterable
from dataclasses import dataclass

from engine.errors import Refused
from engine.library import Library, Listed
from engine.people import TERMINAL, Directory, Person
from engine.settings import Settings
from storage import runs

EVERYONE = "everyone"


class Forbidden(Refused):
    pass


@dataclass(frozen=True)
class Rights:
    """Who has been given what, for one workflow."""

    owner: str | None = None
    shared_with: tuple[str, ...] = ()
    delegates: tuple[str, ...] = ()

    @property
    def editors(self) -> tuple[str, ...]:
        return (self.owner, *self.delegates) if self.owner else self.delegates


def rights_in(listed: Listed) -> Rights:
    if (draft := listed.loaded.draft) is None:
        return Rights()
    workflow = draft.workflow
    return Rights(workflow.owner, tuple(workflow.shared_with), tuple(workflow.delegates))


class Access:
    def __init__(self, settings: Settings, library: Library, directory: Directory | None) -> None:
        self._settings = settings
        self._library = library
        self._directory = directory

    async def is_among(self, person: Person, people: Iterable[str]) -> bool:
        """Guests, bots and other organisations' people count only where they are named."""
        for who in people:
            if who == person.id or who.lower() == person.email.lower() != "" or (who == EVERYONE and person.is_member):
                return True
            is_group = who != EVERYONE and "@" not in who[1:] and who[:1] not in "UW"
            if is_group and self._directory and person.id in await self._directory.members(who):
                return True
        return False

    async def is_admin(self, person: Person) -> bool:
        if person is TERMINAL or (person.is_admin and person.is_member):
            return True
        return await self.is_among(person, self._settings.admins)

    async def rights(self, workflow: str) -> Rights:
        """Of a workflow that has been removed, nobody's."""
        return await self._library.ask(lambda c: rights_in(c.listed[workflow]) if workflow in c.listed else Rights())

    async def may_edit(self, person: Person, rights: Rights) -> bool:
        return await self.is_admin(person) or await self.is_among(person, rights.editors)

    async def may_run(self, person: Person, rights: Rights) -> bool:
        return await self.is_among(person, rights.shared_with) or await self.may_edit(person, rights)

    async def runnable_by(self, person: Person) -> list[str]:
        everyones = await self._library.ask(lambda c: {name: rights_in(listed) for name, listed in c.listed.items()})
        return [name for name, rights in sorted(everyones.items()) if await self.may_run(person, rights)]

    async def require_run(self, person: Person, workflow: str) -> None:
        if person is not TERMINAL and not await self.may_run(person, rights := await self.rights(workflow)):
            raise Forbidden(f"You may not run '{workflow}'. Ask {self._whom(rights)} to share it with you.")

    async def require_steering(self, person: Person, run: runs.Run) -> None:
        """To start, steer or inspect a run."""
        if person is TERMINAL or person.id == run.starter or await self.is_among(person, [run.owner]):
            return
        if not await self.may_edit(person, await self.rights(run.workflow)):
            raise Forbidden(f"Run {run.code} is {run.starter_address}'s. Ask them, or an admin.")

    async def may_answer(self, person: Person, approvers: list[str], parties: list[str]) -> bool:
        """`parties` prepared, started or changed the run. Being an admin counts for nothing here."""
        return person.id not in parties and await self.is_among(person, approvers)

    async def require_answering(self, person: Person, approvers: list[str], parties: list[str]) -> None:
        if not await self.may_answer(person, approvers, parties):
            whose = (
                "This is your own run, and it needs a second person"
                if person.id in parties
                else "You may not answer this"
            )
            raise Forbidden(f"{whose}. It is for {', '.join(approvers)} to answer.")

    def _whom(self, rights: Rights) -> str:
        admins = [who for who in self._settings.admins if "@" in who[1:]]
        return rights.owner or (f"an admin ({', '.join(admins[:3])})" if admins else "a workspace admin")
