"""Keeps secrets out of everything that is shown or stored, even when a server echoes them."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

from engine.values import Value

MASK = "•••"
SHORTEST = 6
"""A shorter secret would match ordinary data, and masking it would change what the next step reads."""


class Secrets:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._spellings: tuple[str, ...] = ()

    def add(self, *secrets: str) -> None:
        self._secrets.update(secret for secret in secrets if len(secret) >= SHORTEST)
        self._spell()

    def forget(self, secret: str) -> None:
        """For a token that has long been replaced, so that masking does not slow down as the months pass."""
        self._secrets.discard(secret)
        self._spell()

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            if spelling in text:
                text = text.replace(spelling, MASK)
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
        spellings = {spelling for secret in self._secrets for spelling in _spellings_of(secret)}
        self._spellings = tuple(sorted(spellings, key=len, reverse=True))


def _spellings_of(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    in_json = json.dumps(secret)[1:-1]
    return {
        secret,
        base64.b64encode(raw).decode().rstrip("="),
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        in_json,
        in_json.replace("/", "\\/"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        html.escape(secret),
    }
