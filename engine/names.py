"""How a header, an input and a name in a template come to mean the same field."""

import functools
import itertools
import unicodedata


@functools.lru_cache(maxsize=4096)
def name_of(header: str) -> str:
    """`First Name`, `first_name` and `FIRST-NAME` are all `first-name`."""
    letters = unicodedata.normalize("NFC", header).lower()
    return "-".join("".join(run) for is_word, run in itertools.groupby(letters, _in_word) if is_word)


def field_name(written: str) -> str:
    """As `name_of`, but keeps the `--` between a step's prefix and its output."""
    return "--".join(name_of(part) for part in written.split("--"))


def unhyphenated(name: str) -> str:
    """A column still matches a name that differs only in hyphens, as `e-mail` does from `email`."""
    return name.replace("-", "")


def _in_word(character: str) -> bool:
    # Marks count, or Hindi and Thai headers would fall apart at every vowel sign.
    return unicodedata.category(character)[0] in "LNM"
