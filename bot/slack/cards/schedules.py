"""What is said of schedules. Times are in the home's zone, since that is the one in which they were asked for."""

from datetime import datetime
from zoneinfo import ZoneInfo

from bot import wording
from bot.slack.blocks import context, section
from bot.slack.cards import parts
from bot.slack.cards.message import Message, message, notice
from bot.slack.text import code, inert
from engine.request import RunRequest
from storage.schedules import Firing, Schedule

MOST_LISTED = 25


def scheduled(schedule: Schedule, times: list[float], zone: ZoneInfo) -> Message:
    title = f"Schedule {schedule.id} will run {_what(schedule)}"
    return message(
        title,
        section(f":calendar: {title}"),
        parts.titled(f"*The next three times*, in {inert(zone.key)}", (f"• {_local(at, zone)}" for at in times)),
        context(f"It runs as you, and posts here. To stop it: {parts.command(f'unschedule {schedule.id}')}"),
    )


def unscheduled(schedule: Schedule) -> Message:
    return notice(f":wastebasket: Schedule {schedule.id} is removed. It ran {_what(schedule)}")


def schedule_list(schedules: list[Schedule], zone: ZoneInfo) -> Message:
    if not schedules:
        return notice(f"You have no schedules. Make one like this: {parts.command('schedule WORKFLOW weekdays 09:00')}")
    more = f"{len(schedules) - MOST_LISTED:,} more fire later." if len(schedules) > MOST_LISTED else None
    return message(
        wording.count_of(len(schedules), "schedule"),
        *(
            section(
                f"*Schedule {one.id}:* {_what(one)}\n"
                + parts.dotted(f"Next {_local(one.due, zone)}", f"as <@{one.creator}>", _place(one.place))
            )
            for one in schedules[:MOST_LISTED]
        ),
        context(
            parts.dotted(more, f"Times are in {inert(zone.key)}", f"To stop one: {parts.command('unschedule ID')}")
        ),
    )


def skipped(firing: Firing, zone: ZoneInfo) -> Message:
    title = f"<@{firing.creator}>, *{inert(firing.workflow, 80)}* was skipped on {_local(firing.due, zone)}"
    number = firing.schedule_id
    return message(
        title,
        section(f"{parts.MARKS['skipped']} {title}\n>{inert(' '.join((firing.reason or '').split()), 900)}"),
        context(
            f"Schedule {number} will try again at its next time. To stop it: {parts.command(f'unschedule {number}')}"
        ),
    )


def _what(schedule: Schedule) -> str:
    inputs = " ".join(
        f"{name}={wording.value(value)}" for name, value in RunRequest.unpack(schedule.request).inputs.items()
    )
    return f"*{inert(schedule.workflow, 80)}* {code(schedule.phrase.strip('`'), 80)}" + (
        f" with {code(inputs, 120)}" if inputs else ""
    )


def _place(place: str) -> str:
    return "by DM" if place.startswith(("D", "U", "W")) else f"in <#{place}>"


def _local(epoch: float, zone: ZoneInfo) -> str:
    at = datetime.fromtimestamp(epoch, zone)
    return f"{at:%a} {at.day} {at:%b %Y} at {at:%H:%M}"
