"""Other systems' error texts, made short enough to show and general enough to group."""

import re

from engine.errors import shorten

_PARTICULARS = re.compile(
    r"""
      (?<!\w)'[^']*'(?!\w) | (?<==)\([^)]*\)  # a quoted value, or PostgreSQL's (key)=(value)
    | [\w.+-]+@[\w.-]*\w                      # an address
    | (?<![\w-])[\w-]*\d([\w.,:/-]*\w)?       # anything with a digit in it
    """,
    re.VERBOSE,
)


def start_of(text: str) -> str:
    """On one line. Mask the text first: a secret that is cut in two is no longer recognised."""
    return shorten(" ".join(text[:2000].split()), 300)


def generalised(text: str) -> str:
    """`order 4711 is closed` and `order 4712 is closed` are both `order … is closed`."""
    return shorten(_PARTICULARS.sub("…", start_of(text)), 120)
