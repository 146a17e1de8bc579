"""Where a step stands in its workflow. A journal key is such an address with visit and turn numbers added.

`3` is the fourth step, `3/0` the first in its loop, `3.1/0` the first in its second arm, and `3>0` the first of its
sub-workflow. In a key, `3~1` is the second visit and `3[7]/0` is in the seventh turn. A sub-workflow that a
template chose has a number for its name, as in `3[4021]>0`.
"""

import re
import zlib

_VISITS_AND_TURNS = re.compile(r"~\d+|\[\d+]")


def address_at(at: tuple[str | int, ...]) -> str:
    """From the keys and positions that lead to a step in the YAML."""
    parts = (f"{'.' if at[place - 1] == 'arms' else '/'}{n}" for place, n in enumerate(at) if isinstance(n, int))
    return "".join(parts).removeprefix("/")


def address_of(key: str) -> str:
    return _VISITS_AND_TURNS.sub("", key)


def path_into(key: str, chosen: str | None) -> str:
    """What the keys of a sub-workflow begin with. A corrected cell may choose another, whose steps are not done."""
    return f"{key}>" if chosen is None else f"{key}[{zlib.crc32(chosen.encode())}]>"


def caller_of(path: str) -> str:
    """The key that `path_into` was given."""
    return re.sub(r"(\[\d+])?>$", "", path)


def in_order(key: str) -> tuple[int, ...]:
    """Sorts the keys of one step from its first visit to its latest."""
    return tuple(int(number or 0) for pair in re.findall(r"(\d+)(?:~(\d+))?", key) for number in pair)
