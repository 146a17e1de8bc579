"""The commands that make, list and remove schedules."""

from bot.slack.cards import schedules
from bot.slack.cards.message import Message
from bot.slack.context import Asker, Context
from bot.slack.text import Typed
from engine.request import RunRequest


async def schedule(context: Context, asker: Asker, typed: Typed) -> Message:
    engine, (workflow, *when) = context.engine, typed.words
    request = RunRequest(workflow, dict(typed.pairs))
    made = await engine.schedules.add(asker.person, request, " ".join(when), asker.channel or asker.person.id)
    return schedules.scheduled(made, engine.schedules.next_times(made, 3), engine.settings.timezone)


async def list_schedules(context: Context, asker: Asker, typed: Typed) -> Message:
    engine = context.engine
    return schedules.schedule_list(await engine.schedules.visible_to(asker.person), engine.settings.timezone)


async def unschedule(context: Context, asker: Asker, typed: Typed) -> Message:
    return schedules.unscheduled(await context.engine.schedules.remove(asker.person, typed.words[0]))
