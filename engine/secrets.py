"""Keeps secrets out of everything that is shown or stored, even when a server echoes them."""

import base64
import functools
import json
import re
from html.entities import html5
from typing import NamedTuple

from engine.values import Value

MASK = "•••"
SHORTEST = 6
"""A shorter secret would match ordinary data, and masking it would change what the next step reads."""
_ESCAPABLE = re.compile("[^A-Za-z0-9]")


class _Search(NamedTuple):
    telltale: str
    """Part of every spelling, and far quicker to look for."""
    pattern: str  # compiled only if it is ever needed


class Secrets:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._searches: tuple[_Search, ...] = ()

    def add(self, *secrets: str) -> None:
        self._secrets.update(secret for secret in secrets if len(secret) >= SHORTEST)
        self._spell()

    def forget(self, secret: str) -> None:
        """For a token that has long been replaced, so that masking does not slow down as the months pass."""
        self._secrets.discard(secret)
        self._spell()

    def mask(self, text: str) -> str:
        for telltale, pattern in self._searches:
            if telltale in text:
                text = re.sub(pattern, MASK, text)
        return text

    def mask_within(self, value: Value) -> Value:
        """The value with every text in it masked, however deep."""
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, list):
            return [self.mask_within(item) for item in value]
        if isinstance(value, dict):
            return {self.mask_within(key): self.mask_within(item) for key, item in value.items()}
        return value

    def _spell(self) -> None:
        # Longest first, or a secret that holds another would be left half readable.
        texts = self._secrets | {_in_base64(secret) for secret in self._secrets}
        self._searches = tuple(map(_search_for, sorted(texts, key=len, reverse=True)))


def _in_base64(secret: str) -> str:
    return base64.b64encode(secret.encode(errors="replace")).decode().rstrip("=")


def _search_for(text: str) -> _Search:
    """Encoders differ in which characters they escape, and how, so each one may be spelled in any way."""
    return _Search(max(_ESCAPABLE.split(text), key=len), _ESCAPABLE.sub(lambda found: _spellings_of(found[0]), text))


@functools.cache
def _spellings_of(letter: str) -> str:
    """In URLs, HTML and JSON, each also inside another of its kind."""
    code, units = ord(letter), letter.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in letter.encode(errors="replace"))
    in_json = "".join(rf"\\{{1,2}}u{unit}" for unit in units)
    names = [name for name, meant in html5.items() if meant == letter and name.endswith(";")]
    in_html = "|".join([f"#0{{0,3}}{code};", f"#x0{{0,3}}{code:x};", *names])
    after_backslash = re.escape(json.dumps(letter, ensure_ascii=False)[-2] if code < 32 else letter)
    plus = r"|\+" if letter == " " else ""
    return rf"(?:(?i:{in_url}|{in_json}|&(?:amp;)?(?:{in_html}))|\\{{1,3}}{after_backslash}|{re.escape(letter)}{plus})"
