"""What people type for when, as cron. Nothing is guessed: a word that is not understood refuses the whole phrase."""

import re

from engine.errors import Refused, did_you_mean, shorten
from engine.timetables.cron import LAST_DAY, WEEKDAYS

EXAMPLES = "weekdays 09:00, every monday 9am, daily 17:30, every 2h, monthly 1 08:00, or cron such as 0 9 * * 1-5"
LONGEST = 200

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "hourly": "0 * * * *",
}
_DAYS = {
    **dict.fromkeys(("daily", "day", "everyday"), "*"),
    **dict.fromkeys(("weekday", "weekdays"), "1-5"),
    **dict.fromkeys(("weekend", "weekends"), "0,6"),
    **{name: str(n) for n, day in enumerate(WEEKDAYS) for name in (day, day + "s", day[:3])},
    "tues": "2",
    "thur": "4",
    "thurs": "4",
}
_MONTHLY = ("monthly", "month")
_FILLERS = ("every", "each", "on", "at", "and", "the", "of", "weekly", "week")
_NAMED_TIMES = {"noon": (12, 0), "midnight": (0, 0)}
_CRON = re.compile(r"[0-9*][0-9*,/-]* [0-9*]\S*( \S+)*")
_INTERVAL = re.compile(r"every (?:([0-9]{1,6}) ?)?(?:(m|mins?|minutes?)|h|hrs?|hours?)")
_TIME = re.compile(r"([0-9]{1,2})(?::([0-9]{2}))?(am|pm)?")
_DATE = re.compile(r"([0-9]{1,2})(?:st|nd|rd|th)?")


def cron_of(when: str) -> str:
    """Raises Refused. `Cron` checks the fields of what is cron already."""
    text = " ".join(when.lower().replace("`", " ").split())
    if len(text) > LONGEST:
        raise Refused(f"That is too long for a time. Write it like {EXAMPLES}.")
    if text in _NICKNAMES:
        return _NICKNAMES[text]
    if _CRON.fullmatch(text):
        if (fields := len(text.split())) != 5:
            raise Refused(f"Cron has five fields (minute, hour, day, month, weekday), and '{text}' has {fields}.")
        return text
    if interval := _INTERVAL.fullmatch(text):
        return _every(int(interval[1] or 1) * (1 if interval[2] else 60))
    words = re.sub(r"(?<=[0-9]) (?=[ap]m\b)", "", text).replace(",", " ").split()
    return _on_days([word for word in words if word not in _FILLERS])


def _every(minutes: int) -> str:
    hours, rest = divmod(minutes, 60)
    if minutes and not hours and 60 % minutes == 0:
        return f"*/{minutes} * * * *"
    if hours and not rest and 24 % hours == 0:
        return f"0 */{hours} * * *"
    raise Refused(
        "That does not come round at the same times each day. Choose minutes that divide an hour, as in every 15m, "
        "or hours that divide a day, as in every 6h."
    )


def _on_days(words: list[str]) -> str:
    is_monthly = any(word in _MONTHLY for word in words)
    times: set[tuple[int, int]] = set()
    days: set[str] = set()
    for word in words:
        if time := _time(word):
            times.add(time)
        elif not is_monthly:
            days.update(_weekdays(word).split(","))
        elif word not in (*_MONTHLY, "day"):
            days.add(_date(word))
    if not days or not times:
        raise Refused(f"Say both on which days and at what time, like {EXAMPLES}.")
    minutes, hours = {minute for _, minute in times}, {hour for hour, _ in times}
    if len(minutes) * len(hours) > len(times) or (LAST_DAY in days and len(days) > 1):
        raise Refused("One schedule cannot hold all of those. Make a schedule for each.")
    if "*" in days and len(days) > 1:
        raise Refused("That names both every day and some days. Keep one of them.")
    clock, listed = " ".join(",".join(map(str, sorted(field))) for field in (minutes, hours)), ",".join(sorted(days))
    return f"{clock} {listed} * *" if is_monthly else f"{clock} * * {listed}"


def _time(word: str) -> tuple[int, int] | None:
    if not (match := _TIME.fullmatch(word)) or not (match[2] or match[3]):
        return _NAMED_TIMES.get(word)
    hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
    if minute > 59 or hour not in (range(1, 13) if half else range(24)):
        raise Refused(f"'{word}' is not a time of day. Write it like 09:00, 17:30 or 5pm.")
    return hour % 12 + 12 * (half == "pm") if half else hour, minute


def _weekdays(word: str) -> str:
    if word in _DAYS:
        return _DAYS[word]
    first, _, last = (_DAYS.get(end, "") for end in word.partition("-"))
    if first.isdigit() and last.isdigit():
        return ",".join(str((int(first) + n) % 7) for n in range((int(last) - int(first)) % 7 + 1))
    raise _not_understood(word)


def _date(word: str) -> str:
    if word == "last":
        return LAST_DAY
    if word == "first":
        return "1"
    if (match := _DATE.fullmatch(word)) and 1 <= int(match[1]) <= 31:
        return str(int(match[1]))
    raise Refused(f"'{shorten(word)}' is no day of the month. Write it like monthly 1 08:00, or monthly last 17:00.")


def _not_understood(word: str) -> Refused:
    nearest = did_you_mean(word, [*_DAYS, *_MONTHLY, *_NICKNAMES, "every"])
    return Refused(f"'{shorten(word)}' is neither a day nor a time.{nearest} Write it like {EXAMPLES}.")
