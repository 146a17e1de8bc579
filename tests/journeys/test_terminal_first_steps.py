"""What a newcomer types: demo, init, and what those two suggest."""

import json
import shlex

import openpyxl


def test_the_demo_refunds_for_real_and_its_suggestions_work(home):
    said = home.rowcall("demo").stdout
    assert "495 succeeded · 5 failed" in said
    assert home.query("rowcall-demo/shop.db", "SELECT count(*) FROM refunds WHERE number > 7000") == [(495,)]
    book = openpyxl.load_workbook(home.path / "rowcall-demo/results.xlsx")
    failed = {row[6]: row[5] for row in book["Results"].values if row[4] == "failed"}
    assert list(failed) == [14, 51, 87, 189, 342]
    assert all(error in said for error in failed.values())

    home.env["ROWCALL_HOME"] = "rowcall-demo"
    suggested = next(line for line in said.splitlines() if "rowcall status" in line)
    assert "more than" in home.rowcall(*shlex.split(suggested, comments=True)[1:], status=1).stdout
    book["Results"]["C14"], book["Results"]["A87"], book["Results"]["C342"] = 5, "A-1086", 12.5
    book.save(home.path / "mended.xlsx")
    counts = home.json("run", "refund", "mended.xlsx", "--yes", "--afresh", status=1)["counts"]
    assert (counts["succeeded"], counts["skipped"], counts["failed"]) == (3, 495, 2)


def test_the_demo_starts_over_but_leaves_a_changed_folder_alone(home):
    assert home.json("demo")["counts"] == home.json("demo")["counts"]
    assert [path.name for path in home.path.glob("rowcall-demo*")] == ["rowcall-demo"]
    home.write("rowcall-demo/workflows/mine.yaml", "steps: [{set: {a: 1}}]")
    before = home.json("status", "--home", "rowcall-demo")
    assert "rowcall-demo-2" in home.rowcall("demo").stdout
    assert home.json("status", "--home", "rowcall-demo") == before


def test_init_makes_examples_that_run_and_overwrites_nothing(home):
    home.rowcall("init", "new/ops")
    ops, home.env["ROWCALL_HOME"] = home.path / "new/ops", "new/ops"
    assert (ops / ".env").stat().st_mode & 0o777 == 0o600
    for workflow in ops.glob("workflows/*.yaml"):
        schema = workflow.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
        assert "steps" in json.loads((workflow.parent / schema).read_text())["properties"]
    assert not any(checked["problems"] for checked in home.json("check")["workflows"])

    busiest = "SELECT start_station FROM trips GROUP BY 1 ORDER BY count(*) DESC LIMIT 3"
    report = home.json("run", "top-stations")["outputs"]["report"]
    assert [(line.partition(":")[0],) for line in report] == home.query("new/ops/bikes.db", busiest)
    assert "station-report" in home.rowcall("show", "top-stations").stdout
    assert home.rowcall("show", "top-stations", "--mermaid").stdout.startswith("flowchart")

    (ops / ".env").write_text("MINE=1\n")
    (ops / "refunds.xlsx").unlink()
    assert home.json("init")["added"] == ["refunds.xlsx"]
    assert (ops / ".env").read_text() == "MINE=1\n"


def test_the_manifest_is_json_or_a_link(home):
    assert json.loads(home.rowcall("manifest").stdout)["settings"]["socket_mode_enabled"]
    assert home.rowcall("manifest", "--link").stdout.startswith("https://api.slack.com/apps?")
