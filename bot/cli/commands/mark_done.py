from typing import Annotated

from cyclopts import Parameter

from bot.cli.following import following
from bot.cli.options import HERE, Home, Json, Results, RunId
from engine.codes import parse_helper_code
from engine.people import TERMINAL


async def mark_done(
    run: RunId,
    /,
    *rows: Annotated[str, Parameter(help="Row numbers, as the sheet shows them. By default, every unknown row.")],
    results: Results = None,
    json: Json = False,
    home: Home = HERE,
) -> int:
    named = [run, *rows] if parse_helper_code(run) else list(rows)  # one row's id must not settle them all
    async with following(home, results, json) as follower:
        view = await follower.engine.settle(TERMINAL, run, done=True, rows=named or None)
        return await follower.follow(view.id)
