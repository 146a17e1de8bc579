"""What every format of template can do."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from engine.values import Fields, Value
from engine.workflow.templates import Template, text_of

_NOT_IN_XML = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LINE_END = re.compile("\r\n?|[\v\f]")


class Form(Protocol):
    """A template that has been read. Making one raises ValueError for a fault in it."""

    suffix: str
    """Of the files that it makes."""
    templates: list[Template]

    def fill(self, fields: Fields) -> Fields:
        """What `write` needs, with the text that went in under `values`. Pure; raises BadValue."""

    async def write(self, filled: Fields, path: Path, seconds: float) -> None: ...


def decoded(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeError:
        raise ValueError("it is not UTF-8 text. A template is text, HTML, .docx or Typst (.typ)") from None


def without_controls(value: str) -> str:
    """With every kind of line end as LF, and nothing that XML cannot hold."""
    return _NOT_IN_XML.sub("", _LINE_END.sub("\n", value))


def outline_of(template: Template, fields: Fields, values: list[str], slot: Callable[[int], str]) -> str:
    """The template's own text with a slot for each value, which is added to `values` and so never read as markup."""

    def write(value: Value) -> str:
        values.append(text_of(value))
        return slot(len(values) - 1)

    return template.written(fields, write)
