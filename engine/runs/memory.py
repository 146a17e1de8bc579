"""Memory across uploads: what becomes of a row that an earlier batch has had.

The check before a run asks this to fill in the card. The batch asks again as it takes each page of rows, inside the
writer's transaction, so that two batches can never both take a row.
"""

import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from engine.runs.steering import reopen_batch
from storage import batches, helpers, journal, memory, runs
from storage.database import Connection
from storage.memory import Asker, Holder
from storage.states import OPEN_ROWS

Fate = Literal["done", "busy", "unknown", "other-steps", "continues", "afresh"]
_ENDS_AS = {"done": "skipped", "busy": "skipped", "unknown": "unknown", "other-steps": "failed"}


class Policy(NamedTuple):
    remembered_for: float
    shape: bytes
    again: bool
    afresh: bool
    zone: ZoneInfo


class Verdict(NamedTuple):
    asker_id: int
    fate: Fate
    holder: Holder
    replaced: list[Holder]  # unfinished rows that must not run now that this one stands for them
    goes_back: bool  # it continues as a retry would, which is from a checkpoint

    @property
    def runs(self) -> bool:
        return self.fate not in _ENDS_AS

    def reason(self, zone: ZoneInfo) -> str:
        """Completes "this row…" and "380 rows…" alike."""
        run = f"run {self.holder.run_code}"
        match self.fate:
            case "done":
                return f"already succeeded on {_day_of(int(self.holder.ended or 0), zone)}, in {run}"
            case "busy":
                return f"already taken by {run}, which has not finished"
            case "unknown":
                return f"left unknown by {run}: a step may have happened. Run that step again, or mark it as done"
            case "other-steps":
                return f"stopped part-way in {run}, whose workflow had other steps. Retry that run, or start afresh"
            case "continues" if self.goes_back:
                return f"stopped in {run}, and will repeat every step since the last checkpoint, or since the start"
            case "continues":
                return f"stopped in {run}, and will go on from there"
        return f"stopped in {run}, and will start afresh"


@functools.lru_cache(maxsize=1024)
def _day_of(second: int, zone: ZoneInfo) -> str:
    day = datetime.fromtimestamp(second, zone)
    return f"{day:%A} {day.day} {day:%B}"


def verdicts(db: Connection, askers: Sequence[Asker], policy: Policy) -> Iterator[Verdict]:
    """For those rows that have a past."""
    since = time.time() - policy.remembered_for
    claimed = {asker.id for asker in askers if asker.claimed}
    taken: set[int] = set()
    for asker_id, found in itertools.groupby(memory.holders(db, askers), lambda holder: holder.asker_id):
        holders = [holder for holder in found if holder.named or (holder.ended or since) >= since]
        # A row that was run again on purpose is as its latest run left it.
        ran = list({holder.digest: holder for holder in holders if holder.claimed}.values())[::-1]
        fates = {holder: "busy" if holder.id in taken else _fate(db, holder, policy) for holder in ran}
        replaced = [h for h in holders if h.named and (not h.claimed or fates.get(h) in ("continues", "afresh"))]
        fate, holder = _gravest(fates, policy, has_own_journal=asker_id in claimed)
        if fate in ("continues", "afresh") and holder and holder not in replaced:
            replaced.append(holder)
        if holder or replaced:
            taken.update(old.id for old in replaced)
            holder = holder or replaced[0]
            yield Verdict(asker_id, fate, holder, replaced, fate == "continues" and journal.goes_back(db, holder.id))


def _fate(db: Connection, holder: Holder, policy: Policy) -> Fate:
    if holder.state == "succeeded":
        return "done"
    if holder.state in OPEN_ROWS:
        return "busy"
    if holder.state == "unknown":
        if journal.in_doubt(db, holder.id):
            return "unknown"
        if holder.shape == policy.shape and not policy.again:
            return "continues"  # it was settled from another upload, and starting afresh would overrule that word
    if policy.again or policy.afresh:
        return "afresh"
    if holder.shape == policy.shape:
        return "continues"
    is_part_way = journal.has_effects(db, holder.id) or batches.started_by(db, holder.id, 1)
    return "other-steps" if is_part_way else "afresh"


def _gravest(fates: dict[Holder, Fate], policy: Policy, has_own_journal: bool) -> tuple[Fate, Holder | None]:
    settled: list[Fate] = [] if policy.again else ["done", "busy", "unknown"]
    unfinished: list[Fate] = [] if has_own_journal else ["other-steps", "continues", "afresh"]
    found = ((fate, holder) for fate in settled + unfinished for holder, theirs in fates.items() if theirs == fate)
    return next(found, ("afresh", None))


def _ending(verdict: Verdict, zone: ZoneInfo) -> tuple[int, str, str, str, float, int]:
    reason, holder_id = verdict.reason(zone), verdict.holder.id
    where = f" (its row {batches.batch_and_number(holder_id)[1]})" if verdict.fate == "done" else ""
    return verdict.asker_id, _ENDS_AS[verdict.fate], reason + where, reason, time.time(), holder_id


def apply(db: Connection, batch: batches.Batch, ids: tuple[int, int], policy: Policy) -> set[int]:
    """Ends the pending rows that are not to run, and gives the rest their past. Returns the runs that lost rows."""
    changed = set()
    code = runs.get(db, batch.run_id).code
    found = list(verdicts(db, memory.askers(db, ids), policy))
    helpers.END_UNRUN.run(db, [_ending(verdict, policy.zone) for verdict in found if not verdict.runs])
    for verdict in found:
        row, holder = verdict.asker_id, verdict.holder
        if batch.dry_run or verdict.fate == "other-steps":
            continue
        if verdict.runs:
            memory.become_holder(db, row)
        if verdict.fate == "continues":
            runs.inherit(db, holder.run_id, batch.run_id)
            journal.hand_over(db, holder.id, row)
            for nested in batches.hand_over(db, holder.id, row, batch.run_id):
                reopen_batch(db, nested)  # as a retry would, or the row would go on past them
        for old in verdict.replaced:
            memory.link(db, old.id, row)
            if old.claimed or old.state in ("pending", "cancelled"):
                helpers.move(db, old.id, "skipped", f"taken over by run {code}", f"taken over by run {code}")
                changed.add(old.run_id)
    for run_id in changed:
        runs.touch(db, run_id)
    return changed
