"""Schedules, and the firings that have yet to be announced."""

from sqlite3 import Connection
from typing import NamedTuple


class Schedule(NamedTuple):
    id: int
    workflow: str
    request: bytes
    phrase: str
    cron: str
    creator: str
    creator_address: str
    place: str
    due: float
    last_run_id: int | None = None
    skipped_for: str | None = None
    skipped_at: float | None = None


class Firing(NamedTuple):
    origin: str
    schedule_id: int
    workflow: str
    creator: str
    place: str
    due: float
    run_id: int | None
    reason: str | None


_SELECT = f"SELECT {', '.join(Schedule._fields)} FROM schedules"


def add(db: Connection, new: Schedule) -> Schedule:
    """Gives it its id."""
    query = f"INSERT INTO schedules ({', '.join(new._fields[1:])}) VALUES ({', '.join('?' * len(new[1:]))})"
    return new._replace(id=db.execute(query, new[1:]).lastrowid or 0)


def get(db: Connection, schedule_id: int) -> Schedule | None:
    return next(map(Schedule._make, db.execute(f"{_SELECT} WHERE id = ?", (schedule_id,))), None)


def soonest_first(db: Connection) -> list[Schedule]:
    return list(map(Schedule._make, db.execute(f"{_SELECT} ORDER BY due, id")))


def remove(db: Connection, schedule_id: int) -> bool:
    return db.execute("DELETE FROM schedules WHERE id = ?", (schedule_id,)).rowcount == 1


def move_on(db: Connection, schedule: Schedule, firing: Firing | None) -> None:
    db.execute(
        "UPDATE schedules SET due = ?, last_run_id = ?, skipped_for = ?, skipped_at = ? WHERE id = ?",
        (schedule.due, schedule.last_run_id, schedule.skipped_for, schedule.skipped_at, schedule.id),
    )
    if firing:
        db.execute(
            f"REPLACE INTO firings ({', '.join(firing._fields)}) VALUES ({', '.join('?' * len(firing))})", firing
        )


def unannounced(db: Connection) -> list[Firing]:
    return list(map(Firing._make, db.execute(f"SELECT {', '.join(Firing._fields)} FROM firings ORDER BY due")))


def announced(db: Connection, origin: str) -> None:
    db.execute("DELETE FROM firings WHERE origin = ?", (origin,))
