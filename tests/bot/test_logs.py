import json
import subprocess
import sys

PROGRAM = """
import logging, sys, warnings, structlog
from bot import logs
logs.configure(str, serving=True)
cell = sys.argv[1]
try:
    try:
        int(cell)
    except ValueError:
        open(cell)
except OSError as error:
    structlog.get_logger().error("a step broke", run="k3f9", exc_info=error)
    logging.getLogger("sqlalchemy.pool").exception("while sending %s", cell)
    logging.getLogger("slack_sdk").error(f"Failed to process a message: {cell}")
warnings.warn(cell)
"""


def test_neither_an_exception_nor_a_library_brings_a_cell_into_the_log(tmp_path):
    log = subprocess.run([sys.executable, "-c", PROGRAM, "Ana Lopez"], cwd=tmp_path, capture_output=True, text=True)
    own, library, slack, warning = map(json.loads, log.stderr.splitlines())
    assert "Lopez" not in log.stderr
    assert own["run"] == "k3f9"
    assert all(word in own["exception"] for word in ("line 8", "ValueError", "FileNotFoundError: No such file"))
    assert library["source"].startswith("sqlalchemy.pool")
    assert (slack["event"], warning["level"]) == ("Failed to process a message", "warning")
