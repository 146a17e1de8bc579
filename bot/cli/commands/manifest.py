from typing import Annotated

from cyclopts import Parameter

from bot.cli.options import HERE, Home, Json
from bot.cli.screen import data
from bot.slack import manifest as slack


def manifest(
    *,
    link: Annotated[bool, Parameter(help="Print the link that creates the app in Slack.")] = False,
    json: Json = False,
    home: Annotated[Home, Parameter(show=False)] = HERE,  # accepted like everywhere, though no home changes it
) -> None:
    if not link:
        data.write_object(slack.manifest(), indent=2)
    elif json:
        data.write_object({"link": slack.creation_link()})
    else:
        data.write(slack.creation_link() + "\n")
