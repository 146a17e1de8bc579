import re
import subprocess
import sys
from pathlib import Path

import pytest

from bot.cli.app import app
from bot.cli.arguments import file_and_inputs
from engine.errors import Refused


def test_words_are_a_file_and_inputs_in_any_order():
    words = ["First Name=Ana", "in/a=b.csv", "link=https://example.com/?a=b", "note="]
    inputs = {"first-name": "Ana", "link": "https://example.com/?a=b", "note": ""}
    assert file_and_inputs(words) == (Path("in/a=b.csv"), inputs)


def test_a_file_may_have_an_equals_sign_in_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("day=3.csv").touch()
    assert file_and_inputs(["day=3.csv"]) == (Path("day=3.csv"), {})


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["a.csv", "b.csv"], "one file"), (["a=1", "A=2"], "twice"), (["=1"], "name=value")],
)
def test_unclear_words_are_refused(words, cause):
    with pytest.raises(Refused, match=cause):
        file_and_inputs(words)


def test_every_command_and_option_is_in_the_manual(capsys):
    manual = (Path(__file__).parents[3] / "docs/terminal.md").read_text()
    for command in (name for name in app if not name.startswith("-")):
        assert f"| `{command}" in manual
        app.help_print([command])
        for option in re.findall(r"--[a-z-]+", capsys.readouterr().out):
            assert f"`{option}" in manual


@pytest.mark.parametrize("word", ["--help", "status"])
def test_quick_commands_import_nothing_heavy(word, tmp_path):
    script = "import sys, bot.cli; bot.cli.main(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, word], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not {"pydantic", "jinja2", "aiohttp", "sqlalchemy", "openpyxl", "structlog"} & set(done.stdout.split())
