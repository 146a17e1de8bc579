"""The `http` step: one request to a web API."""

from __future__ import annotations

import functools
import mimetypes
import re
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, ClassVar, Literal
from urllib.parse import quote, urlencode

from pydantic import BeforeValidator, Field

from engine import descriptions
from engine.connections.exact_json import encode_json, for_json, json_in
from engine.connections.http import HeaderName, HttpConnection
from engine.connections.http.reply import MOST_BYTES, Reply
from engine.connections.http.text_body import in_charset, joined
from engine.connections.kind import names_a_secret
from engine.errors import BadValue, InDoubt, StepFailed, did_you_mean, shorten
from engine.steps.kind import Action, Context, Effect, Outputs, Page, Request
from engine.values import Fields, File, Placeholder, Table, Value, as_text
from engine.workflow.spec import Location, one_or_many
from engine.workflow.templates import Safe, Template, Tree, holds_placeholder, text_of
from engine.workflow.templates.placeholders import Sketch

if TYPE_CHECKING:
    from engine.connections.http.client import HttpClient
    from engine.settings import Settings

_Method = Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
_Status = Annotated[int, Field(ge=200, le=599)]
_READS = ("GET", "HEAD", "OPTIONS")
_BLANK = "\0"
_NEEDS_ENCODING = re.compile(r"[^\w/?&=:@!$'()*+,;.~%-]+|%(?![\dA-Fa-f]{2})", re.ASCII)
_CLIMBS = re.compile(r"/(\.|%2[Ee]){1,2}(/|$)")
_BLANK_SEGMENT = re.compile(r"/\0+([/.]|$)")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_SLOT = f"\0{uuid.uuid4().hex}"  # which no author's text holds
_JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE)


class Http(Action):
    """Sends a request to a web API. GET is a read; PUT and DELETE are repeatable."""

    kind: ClassVar[str] = "http"
    noun: ClassVar[str] = "request"
    outputs_: ClassVar[tuple[str, ...]] = ("status", "json", "text", "headers", "rows")

    connection: str
    """An `http` connection in rowcall.toml."""
    method: Annotated[_Method, BeforeValidator(lambda method: str(method).upper())] | None = None
    """By default GET, or POST when there is something to send."""
    path: Template | None = None
    """Added to the connection's URL. Each value in it is percent-encoded."""
    query: Tree | None = None
    """Query parameters by name. A list repeats its parameter, and none leaves it out."""
    headers: dict[HeaderName, Template] = {}
    """Headers besides the connection's own. Each is sent as one line."""
    json_: Tree | None = None
    """A JSON body. Decimals are sent as exact numbers, and a table as a list of records."""
    form: Tree | None = None
    """Form fields by name. With a file among them, the form is sent as multipart."""
    body: Template | None = None
    """A text body. Values in it are escaped to suit a JSON, XML, HTML or form Content-Type."""
    file: Template | None = None
    """A file whose bytes are the body."""
    accept: Annotated[list[_Status], BeforeValidator(one_or_many, json_schema_input_type=_Status | list[_Status])] = []
    """Statuses besides 2xx that count as success."""
    rows: str | None = None
    """Where in the reply's JSON a list is, such as `data.items`, or `.` for the whole. It becomes the output `rows`."""

    @functools.cached_property
    def _bodies(self) -> list[str]:
        given = {"json": self.json_, "form": self.form, "body": self.body, "file": self.file}
        return [name for name, body in given.items() if body is not None]

    @functools.cached_property
    def _method(self) -> str:
        return self.method or ("POST" if self._bodies else "GET")

    def problems(self, settings: Settings) -> Iterable[tuple[Location, str]]:
        if problem := settings.connection_problem(self.connection, "http"):
            yield ("connection",), problem
        if len(self._bodies) > 1:
            yield (self._bodies[1],), f"A request has one body. Keep one of {' and '.join(self._bodies)}"
        if self.path and re.match(r"(\w+:)?//[^/]", "x".join(self.path.literal_parts)):
            yield ("path",), "A path cannot name a host. Write only what follows the connection's url"
        reserved = {"host"}
        if isinstance(connection := settings.connections.get(self.connection), HttpConnection):
            reserved |= {name.lower() for name in connection.headers if names_a_secret(name)}
            reserved.add((connection.idempotency_header or "").lower())
            if connection.login or connection.oauth:
                reserved.add("authorization")
        for name in self.headers:
            if name.lower() in reserved:
                yield ("headers", name), f"The connection '{self.connection}' sets {name}. Leave it out here"

    def effect(self, settings: Settings) -> Effect:
        if self._method in _READS:
            return "read"
        return "repeatable" if self._method in ("PUT", "DELETE") or self.is_keyed(settings) else "once"

    def is_keyed(self, settings: Settings) -> bool:
        connection = settings.connections.get(self.connection)
        return self._method not in _READS and bool(getattr(connection, "idempotency_header", None))

    def render(self, fields: Fields) -> Request:
        path = self._fixed_path if self._fixed_path is not None else self._path(fields)
        if self.query is not None and (pairs := _pairs("query", self.query.value(fields))):
            query = "&".join(f"{_encoded(name)}={_encoded(value)}" for name, value in pairs)
            path = _made_from([path, pairs], f"{path}{'&' if '?' in path else '?'}{query}")
        request: Request = {"method": self._method, "path": path}
        if self.headers:
            request["headers"] = {name: _one_line(value.text(fields)) for name, value in self.headers.items()}
        if self.json_ is not None:
            request["json"] = for_json(self.json_.value(fields))
        elif self.form is not None:
            request["form"] = _pairs("form", self.form.value(fields))
        elif self.body is not None:
            request |= _text_body(self.body, fields, _content_type(request))
        elif self.file is not None:
            request["file"] = file = self.file.value(fields)
            if not isinstance(file, File | Placeholder):
                raise BadValue("`file` is not a file. Give it a file input or a step's file, or send text as `body`")
        return request

    @functools.cached_property
    def _fixed_path(self) -> str | None:
        return self._path({}) if self.path is None or self.path.constant else None

    def _path(self, fields: Fields) -> str:
        if self.path is None:
            return ""
        written = self.path.written(fields, lambda value: _encoded(value) or _BLANK)
        if holds_placeholder(written):
            return written
        target = written if written.startswith(("/", "?")) else f"/{written}"
        if _BLANK_SEGMENT.search(target.partition("?")[0]):
            # DELETE /orders/{{id}} must never become DELETE /orders/, nor {{id}}.json just .json.
            raise BadValue("A value in the path is empty, so the request would go to another address. Fill it in")
        target = target.replace(_BLANK, "")
        if _CLIMBS.search(target.partition("?")[0]):
            raise BadValue("A part of the path is '.' or '..', so the request would go to another address")
        return _NEEDS_ENCODING.sub(lambda match: quote(match[0]), target)

    def describe(self, request: Request) -> str:
        return descriptions.http(request, self.connection)

    async def perform(self, request: Request, context: Context) -> Outputs:
        client: HttpClient = context.connections.client(self.connection, "http")
        open_files: list[BinaryIO] = []
        try:
            content_type, body = _body(request, client.content_type, context, open_files)
            headers = request.get("headers", {})
            if content_type:
                headers = headers | {"Content-Type": content_type}
            reply = await client.request(
                self._method,
                request["path"],
                headers=headers,
                body=body,
                timeout=context.timeout,
                reading=context.effect == "read",
                accept=self.accept,
                key=context.key if self.is_keyed(context.settings) else None,
            )
        finally:
            for file in open_files:
                file.close()
        if reply.too_long:
            raise self._unusable(reply, context, f"is over {MOST_BYTES // 10**6} MB. Ask for less at a time")
        if reply.json is None and context.effect == "read" and _is_broken_json(reply):
            # Taken for none, it would end a loop over pages early, or say that a refund has not been made yet.
            raise self._unusable(reply, context, "is not valid JSON, or is cut short")
        rows = None if self.rows is None or reply.status >= 300 else await self._table(self.rows, reply, context)
        return reply.outputs() | {"rows": rows}

    async def _table(self, place: str, reply: Reply, context: Context) -> Table:
        found = reply.json
        for key in re.findall(r"[^.\[\]]+", place.removeprefix("$")):
            if isinstance(found, list):
                found = {str(position): item for position, item in enumerate(found)}
            if not isinstance(found, dict) or key not in found:
                nearest = did_you_mean(key, found if isinstance(found, dict) else ())
                raise self._unusable(reply, context, f"has no '{key}', which `rows` names.{nearest}")
            found = found[key]
        if not isinstance(found, list):
            raise self._unusable(reply, context, f"has no list at '{place}', which `rows` names")
        records = [item if isinstance(item, dict) else {"value": item} for item in found]
        columns = list(dict.fromkeys(name for record in records for name in record))
        if len(columns) > 1000:
            raise self._unusable(reply, context, f"has over 1,000 columns at '{place}'. Read it through `json`")

        async def pages() -> AsyncIterator[Page]:
            for start in range(0, len(records), 1000):
                some = enumerate(records[start : start + 1000], start + 1)
                yield [(number, [record.get(name) for name in columns]) for number, record in some]

        return await context.tables.save(columns, pages())

    def _unusable(self, reply: Reply, context: Context, fault: str) -> StepFailed | InDoubt:
        # The server did the work. Called a failure, it would be done again by the next Retry.
        error = StepFailed if context.effect == "read" else InDoubt
        return error(f"{self.connection} took the request (HTTP {reply.status}), but its reply {fault}")


def _made_from(source: Value, text: str) -> str:
    """Keeps the mark by which a dry run knows that the text holds a placeholder."""
    return Sketch(text) if holds_placeholder(source) else text


def _encoded(value: Value) -> str:
    return as_text(value) if isinstance(value, Placeholder) else quote(text_of(value), safe="")


def _one_line(text: str) -> str:
    return _made_from(text, _CONTROLS.sub(" ", text).strip())


def _pairs(field: str, record: Value) -> list[list[Value]]:
    if isinstance(record, Placeholder):
        return [[field, record]]
    if not isinstance(record, dict):
        raise BadValue(f"`{field}` needs names and values, not '{shorten(as_text(record))}'", f"`{field}` is no record")
    return [
        [as_text(name), item if isinstance(item, File | Placeholder) else text_of(item)]
        for name, value in record.items()
        for item in one_or_many(value)
        if item is not None
    ]


def _is_broken_json(reply: Reply) -> bool:
    """Servers also call plain words and JSON Lines JSON, and those can be read as `text`."""
    if not _JSON_TYPE.match(reply.headers.get("content-type", "")):
        return False
    text = reply.text.lstrip()
    return text.startswith(("{", "[")) and json_in(text.partition("\n")[0]) is None


def _text_body(body: Template, fields: Fields, content_type: str | None) -> Request:
    if body.constant or not "".join(body.literal_parts).strip():
        return {"body": body.text(fields)}
    values: list[str] = []

    def slot(value: Value) -> str:
        if isinstance(value, Safe) or holds_placeholder(value):
            return text_of(value)
        values.append(str(text_of(value)))
        return _SLOT

    outline = body.written(fields, slot)
    pieces = [""] * (2 * len(values) + 1)
    pieces[::2], pieces[1::2] = outline.split(_SLOT), values
    text = _made_from(outline, joined(pieces, content_type or ""))
    # The connection may set the Content-Type, and only `perform` knows the connection.
    return {"body": text} if content_type else {"body": text, "pieces": pieces}


def _content_type(request: Request) -> str | None:
    for name, value in request.get("headers", {}).items():
        if name.lower() == "content-type":
            return str(value)
    return None


def _media_type(file: File) -> str:
    return mimetypes.guess_type(file.name)[0] or "application/octet-stream"


def _body(
    request: Request, shared_type: str, context: Context, open_files: list[BinaryIO]
) -> tuple[str | None, Callable[[], Any]]:
    """Its Content-Type, and a function that gives it afresh: a redirect or a new token means sending it again.

    The step's own Content-Type wins, and then the connection's if it suits the body.
    """

    def opened(file: File) -> Any:
        try:
            open_files.append(context.files.path(file).open("rb"))
        except OSError as error:
            raise StepFailed(f"The stored file '{file.name}' cannot be read: {error.strerror}") from None
        return open_files[-1]

    def multipart(boundary: str) -> Any:
        from aiohttp import MultipartWriter

        form = MultipartWriter("form-data", boundary)
        for name, value in request["form"]:
            naming = {"name": _one_line(name)}
            if isinstance(value, File):
                part = form.append(opened(value), {"Content-Type": _media_type(value)})
                naming["filename"] = _one_line(value.name)
            else:
                part = form.append(value)
            part.set_content_disposition("form-data", False, "utf-8", **naming)
        return form

    own = _content_type(request) if "headers" in request else None
    if "json" in request:
        usual = shared_type if "json" in shared_type else "application/json"
        return own or usual, lambda: encode_json(request["json"])
    if "form" in request:
        kind = own or (shared_type if "form" in shared_type else "application/x-www-form-urlencoded")
        if "multipart" in kind.lower() or any(isinstance(value, File) for _, value in request["form"]):
            boundary = uuid.uuid4().hex  # without it in the header, a server sees an empty form
            return f"multipart/form-data; boundary={boundary}", lambda: multipart(boundary)
        data = urlencode([(in_charset(name, kind), in_charset(value, kind)) for name, value in request["form"]])
        return kind, data.encode
    if "body" in request:
        kind = own or shared_type or "text/plain; charset=utf-8"
        content = in_charset(joined(request["pieces"], kind) if "pieces" in request else request["body"], kind)
        return kind, lambda: content
    if "file" in request:
        return own or _media_type(request["file"]), lambda: opened(request["file"])
    return None, lambda: None
