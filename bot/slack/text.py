"""Text on its way to Slack, made harmless, and text that people typed there, made plain."""

import re
from dataclasses import dataclass

from engine.errors import Refused, shorten

_INVISIBLE = "\u200b"
_BACKTICK_LOOKALIKE = "\u02cb"
# Longer words too: truncation can turn @hereford into a ping.
_BROADCAST = re.compile(r"(?<![^\W_])@(?=here|channel|everyone|group)", re.IGNORECASE)
# Inside a word a marker formats nothing, so order_id stays as it is for whoever copies it.
_MARKER = re.compile(r"(?<![^\W_])[*_~]|[*_~](?![^\W_])")
_CUT_SHORT = re.compile(r"&[a-z]{0,3}\Z|<[^>]*\Z")
_BRACKETED = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_CLOSERS = {'"': '"”“', "“": '”“"', "”": '”"', "„": '“”"', "«": "»", "'": "'’", "‘": "’'", "’": "’'", "‚": "‘’'"}
_NAME = re.compile(r"(?:--|[—–])?(\w[\w-]*)=")
_WORD = re.compile(r"\S*")
_SPACE = re.compile(r"\s*")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def truncate(mrkdwn: str, most: int) -> str:
    """Shortens text that is already escaped, never inside an entity, a mention or a link, and closes a code block."""
    if len(mrkdwn) <= most:
        return mrkdwn
    kept = _CUT_SHORT.sub("", mrkdwn[: most - 1])
    if kept.count("```") % 2:
        kept = _CUT_SHORT.sub("", kept[: max(most - 4, 0)]).rstrip("`")
    return kept + ("…```" if kept.count("```") % 2 else "…")


def inert(text: str, most: int | None = None) -> str:
    """Anyone's text as mrkdwn that pings nobody, disguises no link and formats nothing.

    Slack has no escape for its markers, so they are set between invisible spaces.
    """
    shown = _MARKER.sub(rf"{_INVISIBLE}\g<0>{_INVISIBLE}", _defuse(text))
    return shown if most is None else truncate(shown, most)


def code(text: str, most: int = 200) -> str:
    """Anyone's text as `code` within a line."""
    return f"`{truncate(_defuse(' '.join(text.split())), most - 2) or ' '}`"


def code_block(text: str, most: int = 2900) -> str:
    """Anyone's text as a block to copy from."""
    return f"```{truncate(_defuse(text[:most]), most - 6) or ' '}```"


def unpinging(text: str) -> str:
    """Someone's own words: they may format, but ping nobody and disguise no link."""
    return _BROADCAST.sub("@" + _INVISIBLE, escape(text))


def _defuse(text: str) -> str:
    return unpinging(text).replace("`", _BACKTICK_LOOKALIKE)


@dataclass(frozen=True, slots=True)
class Typed:
    words: list[str]
    pairs: dict[str, str]


def decode(text: str) -> str:
    """What the person meant: a mention as its id, and a linked address as it was typed."""
    return unescape(_BRACKETED.sub(_unwrap, text))


def _unwrap(match: re.Match[str]) -> str:
    target, label = match[1], match[2]
    if target.startswith(("@", "#", "!")):
        return target[1:].removeprefix("subteam^")
    if target.startswith("tel:") or target in (f"http://{label}", f"https://{label}"):
        return label or target.removeprefix("tel:")  # Slack linked a bare number or example.com by itself
    return target.removeprefix("mailto:")


def parse(text: str) -> Typed:
    """Splits a command or an upload's comment into words and name=value pairs. Quotes keep spaces together."""
    text = decode(text)
    typed = Typed([], {})
    at = _end_of(_SPACE, text, 0)
    while at < len(text):
        if named := _NAME.match(text, at):
            name = named[1]
            if name in typed.pairs:
                raise Refused(f"'{shorten(name)}' is given twice. Keep one of them.")
            typed.pairs[name], at = _value(text, named.end(), name)
        else:
            word, at = _value(text, at, None)
            typed.words.append(re.sub(r"^[—–](?=\w)", "--", word))  # keyboards turn -- into a dash
        at = _end_of(_SPACE, text, at)
    return typed


def _value(text: str, at: int, name: str | None) -> tuple[str, int]:
    if closers := _CLOSERS.get(text[at : at + 1]):
        # Only a quote that ends a word closes, so that 'it's fine' is one value.
        if closing := re.compile(rf"[{closers}](?!\S)").search(text, at + 1):
            return text[at + 1 : closing.start()], closing.end()
        if name:
            raise Refused(f"The quote after {shorten(name)}= is never closed. Add one at the end of the value.")
    end = _end_of(_WORD, text, at)
    return text[at:end], end


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at
