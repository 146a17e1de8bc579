"""Batches from the terminal: asking, running, stopping, settling and looking back."""

import os
import pty
import signal
import subprocess

import pytest

from tests.journeys.home import ROWCALL
from tests.servers.api import HANG_UP, Reply

SEND = """
    steps:
      - id: send
        http: {connection: api, method: POST, path: /people, json: {id: "{{id}}"}}
"""


@pytest.fixture
def people(home, api):
    """The words that send twenty people, four at a time."""
    home.workflow("send", SEND)
    return "run", "send", home.sheet("people.csv", [["ID"], *([n] for n in range(1, 21))]), "--concurrency", 4


def counts(summary):
    return {state: count for state, count in summary["counts"].items() if count and state != "total"}


def sent(api):
    return sorted(map(int, api.sent("id")))


def held_midway(home, api, people):
    """Eight rows are done and four are in flight."""
    api.hold(lambda request: int(request.json["id"]) > 8)
    process = home.spawn(*people, "--yes")
    api.wait_for(12)
    return process


def test_failed_and_unknown_rows_are_shown_and_settled(home, api, people):
    closed = Reply(422, {"error": "[red]closed"})
    api.answer = lambda request: {"3": closed, "5": HANG_UP, "6": HANG_UP}.get(request.json["id"], 200)
    first = home.json(*people, "--yes", "--results", "out.csv", status=1)
    run, rows = first["id"], home.read_csv("out.csv")
    assert counts(first) == {"succeeded": 17, "failed": 1, "unknown": 2}
    assert [row["Rowcall Status"] for row in rows[1:5]] == ["succeeded", "failed", "succeeded", "unknown"]
    assert run in home.rowcall("status").stdout
    shown = home.rowcall("status", run, 4, status=1).stdout
    assert "/people" in shown and "[red]closed" in shown

    api.answer = 200
    assert counts(home.json("retry", run, status=1)) == {"succeeded": 18, "unknown": 2}
    assert counts(home.json("mark-done", rows[4]["Rowcall Run"], status=1)) == {"succeeded": 19, "unknown": 1}
    assert counts(home.json("retry", run, "--unknown")) == {"succeeded": 20}
    assert sent(api) == sorted([*range(1, 21), 3, 6])
    assert (home.path / home.rowcall("results", run).stdout.strip()).is_file()


def test_after_kill_9_only_the_rows_in_flight_are_in_doubt(home, api, people):
    held_midway(home, api, people).kill()
    api.release()
    assert "interrupted" in home.rowcall("status").stdout
    summary = home.json("resume", status=1)
    assert counts(summary) == {"succeeded": 16, "unknown": 4}
    assert counts(home.json("mark-done", summary["id"], 10, 11, 12, 13)) == {"succeeded": 20}
    assert sent(api) == list(range(1, 21))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_steps_finish_and_resume_goes_on(home, api, people, stop):
    process = held_midway(home, api, people)
    assert "running" in home.rowcall("status").stdout
    assert str(process.pid) in home.rowcall("resume", status=2).stderr
    process.send_signal(stop)
    process.wait_to_say("Stopping")
    api.release()
    assert process.wait() == 1
    assert "12 succeeded" in process.said and "rowcall resume" in process.said
    assert counts(home.json("resume")) == {"succeeded": 20}
    assert sent(api) == list(range(1, 21))


def test_a_second_ctrl_c_does_not_wait(home, api, people):
    process = held_midway(home, api, people)
    process.send_signal(signal.SIGINT)
    process.wait_to_say("Stopping")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1
    assert api.busy == 4


def test_a_limit_pauses_and_cancel_gives_up_the_rest(home, api, people):
    paused = home.json(*people, "--yes", "--limit", 3, status=1)
    assert (paused["state"], counts(paused)) == ("paused", {"succeeded": 3, "pending": 17})
    assert f"rowcall resume {paused['id']}" in home.rowcall("resume").stderr
    assert counts(home.json("cancel", paused["id"], status=1)) == {"succeeded": 3, "cancelled": 17}
    assert home.json("resume", paused["id"], status=1)["state"] == "cancelled"
    assert sent(api) == [1, 2, 3]


@pytest.mark.parametrize(("typed", "status", "requests"), [(b"y\n", 0, 20), (b"\n", 2, 0), (None, 1, 0)])
def test_it_asks_before_it_starts(home, api, people, typed, status, requests):
    keyboard, terminal = pty.openpty()
    try:
        process = home.spawn(*people, stdin=terminal)
        process.wait_to_say("Start?")
        assert "20 requests to api" in process.said and not api.requests
        if typed:
            os.write(keyboard, typed)
        else:
            process.send_signal(signal.SIGINT)
        assert process.wait() == status
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert len(api.requests) == requests
    assert home.query("data/rowcall.db", "SELECT count(*) FROM runs WHERE state = 'draft'") == [(0,)]


def test_bad_requests_are_refused_and_nothing_runs(home, api, people):
    home.write("broken.xlsx", b"PK\x03\x04 not a workbook")
    (home.path / "elsewhere").mkdir()
    for words, cause in [
        (people, "--yes"),
        (("rnu",), "run"),
        (("run",), "WORKFLOW"),
        ((*people, "--limit", "few"), "few"),
        ((*people, "-y", "--results", "out.txt"), ".xlsx"),
        ((*people, "-y", "--results", "people.csv"), "overwrite"),
        ((*people, "-y", "--home", "elsewhere"), "rowcall init"),
        (("run", "sned", "people.csv", "-y"), "'send'"),
        (("run", "send", "absent.csv", "-y"), "no file"),
        (("run", "send", "broken.xlsx", "-y"), "broken.xlsx"),
        ((*people, "-y", "--limit", 10**30), "limit"),
        (("status", "zzzz"), "no run"),
        (("status", "\udcff"), "valid text"),
    ]:
        assert cause in home.json(*words, status=2)["error"]
    assert not api.requests and not any((home.path / "elsewhere").iterdir())


def test_preview_and_other_reading_commands_create_nothing(home):
    home.workflow("pay", "inputs: {amount: decimal, day: date}\nsteps: [{set: {paid: '{{amount}}'}}]")
    home.sheet("pay.csv", [["Sum", "Day"], *([n if n % 1000 else "n/a", "03/04/2026"] for n in range(1, 5001))])
    before = set(home.path.rglob("*"))
    words = "preview", "pay.csv", "--workflow", "pay", "--map", "amount=Sum"
    assert "Add --locale" in home.rowcall(*words, status=2).stderr
    assert "12,487,500" in home.rowcall(*words, "--locale", "en-GB", status=1).stdout
    shown = home.json(*words, "--locale", "en-GB", status=1)
    assert [row["row"] for row in shown["rows"]] == list(range(2, 5002))
    assert [problem["cell"] for problem in shown["problems"]] == ["A1001", "A2001", "A3001", "A4001", "A5001"]
    assert "5,000 rows" in home.rowcall("preview", "pay.csv").stdout
    for command in (["status"], ["check"], ["show", "pay"]):
        home.rowcall(*command)
    assert set(home.path.rglob("*")) == before


def test_only_a_file_input_is_a_path_and_each_batch_has_its_results(home):
    home.workflow(
        "twice",
        """
        inputs: {sheet: file, note: text}
        steps:
          - {id: first, for-each: {rows: "{{sheet}}", steps: [{set: {seen: "{{id}}"}}]}}
          - {id: second, for-each: {rows: "{{sheet}}", steps: [{set: {seen: "{{id}}"}}]}}
        outputs: {said: "{{note}}"}
        """,
    )
    home.sheet("a.csv", [["ID"], [1], [2]])
    summary = home.json("run", "twice", "sheet=a.csv", "note=a.csv", "--results", "out.csv")
    assert summary["outputs"] == {"said": "a.csv"}
    assert len(home.read_csv("out-1-first.csv")) == len(home.read_csv("out-2-second.csv")) == 2


@pytest.mark.parametrize("options", [[], ["--workflow", "note"]])
def test_a_preview_whose_reader_leaves_ends_quietly(home, options):
    home.workflow("note", "steps: [{set: {seen: '{{id}}'}}]")
    words = [ROWCALL, "preview", home.sheet("big.csv", [["ID"], *([n] for n in range(50_000))]), "--json", *options]
    with subprocess.Popen(
        words, cwd=home.path, env=home.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.read(1) == b"{"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_damaged_database_is_named(home):
    home.write("data/rowcall.db", b"not a database " * 100)
    for command in ("status", "resume"):
        assert "rowcall.db" in home.rowcall(command, status=2).stderr
