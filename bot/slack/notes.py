"""A `slack` step's text as mrkdwn: the author's words as they are, and everyone else's harmless."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from bot.slack.text import escape, inert, unpinging
from engine.people import Piece

_IN_A_TARGET = re.compile(r"<[^\s<>|]*\Z")


def mrkdwn_of(pieces: Iterable[Piece]) -> str:
    text = ""
    for kind, words, *_ in pieces:
        if kind == "markup":
            text += words
        elif _IN_A_TARGET.search(text):
            text += _within_link(words, is_first=text.endswith("<"))
        else:
            text += unpinging(words) if kind == "typed" else inert(words)
    return text


def _within_link(words: str, *, is_first: bool) -> str:
    """As in <{{url}}|Open>, where a value must neither bring its own label nor turn the link into a ping."""
    encoded = quote(words, safe=":/?=&%#@!+,;")
    return escape(quote(encoded[0]) + encoded[1:] if is_first and encoded[0] in "!@#" else encoded)
