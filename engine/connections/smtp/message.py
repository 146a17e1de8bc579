"""A mail as bytes.

`EmailMessage` would decode a cell that looks like `=?utf-8?…?=`, so the headers are encoded here and never parsed.
"""

import mimetypes
import quopri
import re
from dataclasses import dataclass
from email.header import Header
from email.message import Message
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.nonmultipart import MIMENonMultipart
from email.utils import formatdate, quote
from pathlib import Path

from engine.connections.smtp.addresses import one_line, parts_of

_LONGEST_PLAIN = 900  # a line may have 998 characters
_LINE_END = re.compile(r"\r\n?")


@dataclass(frozen=True)
class Mail:
    """Addresses are as `addresses.mailbox` gives them."""

    to: list[str]
    cc: list[str]
    bcc: list[str]
    reply_to: list[str]
    subject: str
    text: str | None
    html: str | None
    attachments: list[tuple[str, Path]]
    least_bytes: int
    """Known without reading the attachments."""

    def recipients(self) -> list[str]:
        """Each once, however often it was named."""
        return list(dict.fromkeys(parts_of(each)[1] for each in (*self.to, *self.cc, *self.bcc)))

    def as_bytes(self, sender: str, message_id: str) -> bytes:
        """With CRLF line ends. Raises OSError if an attachment cannot be read."""
        people = {"From": [sender], "To": self.to, "Cc": self.cc, "Reply-To": self.reply_to}
        lines = [f"{header}: " + ",\n ".join(map(_mailbox, named)) for header, named in people.items() if named]
        if not self.to:
            lines.append("To: undisclosed-recipients:;")
        subject = self.subject if _is_plain(self.subject) else _encoded(self.subject)
        lines += [f"Subject: {subject}", f"Date: {formatdate(localtime=True)}", f"Message-ID: {message_id}"]
        return "\n".join([*lines, self._body().as_string()]).encode().replace(b"\n", b"\r\n")

    def _body(self) -> Message:
        body = _text_part(_text_of_html(self.html or "") if self.text is None else self.text, "plain")
        if self.html is not None:
            body = MIMEMultipart("alternative", _subparts=[body, _text_part(self.html, "html")])
        if self.attachments:
            body = MIMEMultipart("mixed", _subparts=[body, *(_attachment(*each) for each in self.attachments)])
        return body


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and len(text) <= _LONGEST_PLAIN


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Reply-To").encode()


def _mailbox(checked: str) -> str:
    name, address = parts_of(checked)
    if not name:
        return address
    return f'"{quote(name)}" <{address}>' if _is_plain(name) else f"{_encoded(name)} <{address}>"


def _text_part(text: str, subtype: str) -> Message:
    part = MIMENonMultipart("text", subtype, charset="utf-8")
    part["Content-Transfer-Encoding"] = "quoted-printable"
    part.set_payload(quopri.encodestring(_LINE_END.sub("\n", text).encode(errors="replace")).decode())
    return part


def _text_of_html(html: str) -> str:
    from inscriptis import get_text
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig

    text: str = get_text(html, ParserConfig(css=CSS_PROFILES["strict"], display_links=True))
    return text.strip() + "\n"


def _attachment(name: str, path: Path) -> Message:
    part, name = MIMEApplication(path.read_bytes()), one_line(name)[-200:]
    media_type, compression = mimetypes.guess_type(name)
    if media_type and not compression and not media_type.startswith("message/"):  # which base64 may not carry
        part.replace_header("Content-Type", media_type)
    part.add_header("Content-Disposition", "attachment", filename=name if _is_plain(name) else ("utf-8", "", name))
    return part
