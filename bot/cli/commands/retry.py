from typing import Annotated

from cyclopts import Parameter

from bot.cli.following import following
from bot.cli.interrupts import can_ask, confirmed
from bot.cli.options import HERE, Home, Json, Results, RunId, Yes
from bot.cli.screen import messages
from engine.errors import Refused
from engine.people import TERMINAL


async def retry(
    run: RunId,
    /,
    *,
    unknown: Annotated[bool, Parameter(help="Also repeat steps that may have happened already.")] = False,
    latest: Annotated[bool, Parameter(help="Use the workflow as it is now, not as the run began with it.")] = False,
    yes: Yes = False,
    results: Results = None,
    json: Json = False,
    home: Home = HERE,
) -> int:
    async with following(home, results, json) as follower:
        if steps := await follower.engine.repeated_by_retry(run):
            messages.line((f"A retry goes back to a checkpoint, so it may repeat: {', '.join(steps)}.", "yellow"))
            if not yes and can_ask() and not await confirmed("Retry?"):
                raise Refused("Nothing ran.")
        view = await follower.engine.retry(TERMINAL, run, unknown_too=unknown, latest=latest)
        return await follower.follow(view.id)
