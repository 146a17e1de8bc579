"""Plain text, and HTML and XML with their values escaped."""

import asyncio
from pathlib import Path

from engine.documents.form import decoded
from engine.values import Fields, Value
from engine.workflow.templates import Template, html_of, text_of

_MARKUP = (".html", ".htm", ".xhtml", ".xml", ".svg")


class TextForm:
    def __init__(self, content: bytes, suffix: str) -> None:
        self.suffix = suffix
        self.templates = [Template(decoded(content))]
        self._escape = html_of if suffix in _MARKUP else text_of

    def fill(self, fields: Fields) -> Fields:
        values: list[str] = []

        def write(value: Value) -> str:
            values.append(text_of(value))
            return self._escape(value)

        return {"text": self.templates[0].written(fields, write), "values": values}

    async def write(self, filled: Fields, path: Path, seconds: float) -> None:
        await asyncio.to_thread(path.write_bytes, filled["text"].encode(errors="replace"))
