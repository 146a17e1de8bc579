"""Where a step stands in its workflow. A journal key is such an address with visit and turn numbers added.

`3` is the fourth step, `3/0` the first in its loop, `3.1/0` the first in its second arm, and `3>0` the first of its
sub-workflow. In a key, `3~1` is the second visit and `3[7]/0` is in the seventh turn.
"""

import re

_VISITS_AND_TURNS = re.compile(r"~\d+|\[\d+]")


def address_at(at: tuple[str | int, ...]) -> str:
    """From the keys and positions that lead to a step in the YAML."""
    parts = (f"{'.' if at[place - 1] == 'arms' else '/'}{n}" for place, n in enumerate(at) if isinstance(n, int))
    return "".join(parts).removeprefix("/")


def address_of(key: str) -> str:
    return _VISITS_AND_TURNS.sub("", key)


def in_order(key: str) -> tuple[int, ...]:
    """Sorts the keys of one step from its first visit to its latest."""
    return tuple(int(number or 0) for pair in re.findall(r"(\d+)(?:~(\d+))?", key) for number in pair)
