"""What a batch is going to do, as the card tells it before anything runs."""

from dataclasses import asdict, dataclass, field
from typing import Any

from engine.packing import pack, unpack
from engine.sheets.contract import Fault, Figures, Report


@dataclass
class Call:
    """ "412 requests to crm"."""

    noun: str
    connection: str | None
    count: int = 0
    perhaps: int = 0  # more, that depend on what earlier steps answer
    repeats: bool = False  # some are inside a loop or a batch, so there may be any number


@dataclass
class Past:
    """Rows that an earlier upload has had."""

    fate: str  # as engine.runs.memory has them
    reason: str  # completes "380 rows…"
    count: int
    runs: bool
    run_id: int = 0  # of that upload


@dataclass
class Forecast:
    to_run: int = 0
    calls: list[Call] = field(default_factory=list)
    first_row: int | None = None
    first_steps: list[tuple[str, str]] = field(default_factory=list)  # each step's label, and what it will send
    first_message: list[list[str]] = field(default_factory=list)  # the pieces of its first `slack` step
    past: list[Past] = field(default_factory=list)
    changed: dict[str, list[str]] = field(default_factory=dict)  # corrected columns, and finished steps that used them
    outputs: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    unremembered: list[float] = field(default_factory=list)  # from when to when, if a restore has lost some memory


def pack_report(report: Report) -> bytes:
    return pack(asdict(report))


def unpack_report(packed: bytes) -> tuple[Report, Forecast]:
    stored: dict[str, Any] = unpack(packed)
    forecast = Forecast(**stored["findings"])
    forecast.calls = [Call(**call) for call in stored["findings"]["calls"]]
    forecast.past = [Past(**past) for past in stored["findings"]["past"]]
    forecast.first_steps = [(label, text) for label, text in forecast.first_steps]
    report = Report(**stored)
    report.findings = forecast
    report.faults = [Fault(**fault) for fault in stored["faults"]]
    report.figures = [Figures(**figures) for figures in stored["figures"]]
    return report, forecast
