"""Logs go to standard error. They name runs and steps, and never hold a secret or a cell."""

import logging
import sys
from collections.abc import Callable

import structlog


def configure(mask: Callable[[str], str], *, serving: bool) -> None:
    """The bot logs what it does, as JSON unless a person is watching. A terminal command logs only trouble."""
    as_json = serving and not sys.stderr.isatty()
    plain = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    stamped: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamped,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,  # the richer formatters print local variables
                structlog.processors.JSONRenderer() if as_json else plain,
                lambda _logger, _level, line: mask(str(line)),
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("bot", "engine"):
        logging.getLogger(package).setLevel(logging.INFO if serving else logging.WARNING)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *stamped, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
