"""What a web server answered, and what that says about whether the request took effect."""

import email.utils
import re
import time
from dataclasses import dataclass

from engine.connections.causes import generalised, start_of
from engine.connections.exact_json import encode_json
from engine.errors import CredentialsRefused, InDoubt, KeyRefused, NotDone, RowcallError, StepFailed, Throttled
from engine.secrets import Secrets
from engine.values import Value

MOST_BYTES = 10_000_000
_NO_VERDICT = (403, 407, 408, 409, 423, 425)  # said before the key is looked up, or while it is in use
_EXPLAINING_KEYS = ("message", "error_description", "detail", "error", "errors", "title", "reason", "code")
_MARKUP = re.compile(r"<(style|script)\b.*?(</\1>|$)|<[^<>]*>", re.DOTALL | re.IGNORECASE)


@dataclass(slots=True)
class Reply:
    status: int
    headers: dict[str, str]
    """By their names in lower case."""
    text: str
    json: Value
    too_long: bool = False

    def outputs(self) -> dict[str, Value]:
        return {"status": self.status, "json": self.json, "text": self.text, "headers": self.headers}

    def mask(self, secrets: Secrets) -> None:
        masked = secrets.mask(self.text)
        # JSON can spell a secret with any escapes, so a text that has some proves nothing until it is parsed.
        if self.json is not None and (masked != self.text or "\\" in masked):
            parsed, self.json = self.json, secrets.mask_within(self.json)
            if self.json != parsed:
                masked = encode_json(self.json).decode()
        self.text = masked
        if secrets.mask(headers := "\n".join(self.headers.values())) != headers:
            self.headers = secrets.mask_within(self.headers)

    def error(self, source: str, *, keyed: bool = False, meaning: int | None = None) -> RowcallError:
        """For a masked reply whose status was not wanted. `meaning` is the status that the server should have sent."""
        heading = f"HTTP {self.status} from {source}"
        said = start_of(_MARKUP.sub(" ", self.text[:20_000]) if self.text.lstrip()[:1] == "<" else self.text)
        message = f"{heading}: {said}" if said else heading
        cause = f"{heading}: {generalised(_explanation(self.json) or said)}" if said else heading
        status = meaning or self.status
        if status in (429, 503):
            return (Throttled if status == 429 else NotDone)(message, cause, retry_after=self._retry_after())
        if status == 401:
            return CredentialsRefused(f"{message}. An admin must mend its credentials in rowcall.toml or .env", cause)
        # This conflict means that the key's first try is still running. As a refusal it would renew the key.
        still_running = keyed and status == 409 and ("idempoten" in said.lower() or "retry-after" in self.headers)
        if keyed and 400 <= status < 500 and status not in _NO_VERDICT and "idempoten" not in said.lower():
            return KeyRefused(message, cause)
        if 300 <= status < 500 and not still_running:
            return StepFailed(message, cause)
        return InDoubt(message, cause)

    def _retry_after(self) -> float | None:
        written = self.headers.get("retry-after", "").strip()
        if re.fullmatch(r"\d{1,9}(\.\d+)?", written, re.ASCII):
            return float(written)
        try:
            return max(0.0, email.utils.parsedate_to_datetime(written).timestamp() - time.time())
        except (ValueError, OverflowError):
            return None


def _explanation(json: Value) -> str | None:
    """The words in an error's JSON, without the ids and times around them."""
    match json:
        case str():
            return json
        case [first, *_]:
            return _explanation(first)
        case dict():
            return next(filter(None, (_explanation(json.get(key)) for key in _EXPLAINING_KEYS)), None)
    return None
