"""Rows with batches, loops and branches of their own, when they are cancelled, corrected or uploaded again."""

import pytest

from tests.engine.desk import counts
from tests.engine.runs.test_memory import TWO_STEPS, downloaded, refuses_bad_names
from tests.servers.api import HANG_UP

NESTED = """
    steps:
      - id: each
        for-each:
          rows: "{{names | split('+')}}"
          concurrency: 1
          pause-after: 1
          tolerate: 1
          steps:
            - http: {connection: api, method: POST, path: /tell, json: {name: "{{value}}"}}
"""
STRICT = NESTED.replace("pause-after: 1", "pause-after: 0").replace("tolerate: 1", "tolerate: 0")
LAST = "      - http: {connection: api, method: POST, path: /last, json: {name: last}}"
ROWS = [["names"], ["a+b+c"]]


async def test_another_upload_does_the_nested_rows_that_a_cancel_left(desk, api):
    api.script(HANG_UP, 200)
    desk.workflow("w", NESTED)
    await desk.steer("cancel", await desk.run("w", ROWS))
    assert counts(await desk.run("w", ROWS)) == {"succeeded": 1}
    assert api.sent("name") == ["a", "b", "c"]


async def test_another_upload_tries_failed_nested_rows_again(desk, api):
    api.script(200, 400, 200)
    desk.workflow("w", STRICT)
    assert counts(await desk.run("w", ROWS)) == {"failed": 1}
    assert counts(await desk.run("w", ROWS)) == {"succeeded": 1}
    assert api.sent("name") == ["a", "b", "c", "b"]


async def test_nested_rows_are_not_repeated_by_a_workflow_with_other_steps(desk, api):
    api.script(200, 400, 200)
    desk.workflow("w", STRICT)
    await desk.run("w", ROWS)
    desk.workflow("w", STRICT + LAST)
    view = await desk.run("w", ROWS)
    assert api.sent("name") == ["a", "b", "c"] and "other steps" in (await desk.row(view, 2)).error


async def test_settling_a_row_does_not_carry_a_run_past_its_cancelled_rows(desk, api):
    api.script(HANG_UP, 200)
    desk.workflow("w", NESTED + LAST)
    cancelled = await desk.steer("cancel", await desk.run("w", inputs={"names": "a+b+c"}))
    view = await desk.steer("settle", cancelled, done=True)
    assert (view.state, api.sent("name")) == ("failed", ["a"])
    assert (await desk.steer("retry", view)).state == "succeeded"
    assert api.sent("name") == ["a", "b", "c", "last"]


TYPED_LOOP = """
    steps:
      - id: each
        loop:
          rows: "{{names | split('+')}}"
          types: {value: text}
          steps:
            - http: {connection: api, method: POST, path: /tell, json: {name: "{{row.value}}"}}
"""
BRANCH = """
    steps:
      - branch:
          mode: first-true
          arms:
            - when: names == 'bad+c'
              steps: [{id: each, http: {connection: api, method: POST, path: /one}}]
            - steps: [{http: {connection: api, method: POST, path: /other}}]
      - http: {connection: api, method: POST, path: /tell, json: {name: "{{names}}"}}
"""


@pytest.mark.parametrize("workflow", [STRICT, TYPED_LOOP, BRANCH], ids=["batch", "loop", "branch"])
async def test_a_corrected_cell_that_has_already_chosen_rows_or_an_arm_is_told(desk, api, workflow):
    api.answer = lambda request: refuses_bad_names(request) if request.path == "/tell" else 200
    desk.workflow("w", workflow)
    rows = await downloaded(desk, await desk.run("w", [["names"], ["bad+c"]]))
    rows[1][0] = "b+c"
    assert (await desk.prepare("w", rows)).batches[0].forecast.changed == {"names": ["each"]}


@pytest.mark.parametrize(
    ("called", "column", "told"),
    [("sub", 0, {"order": ["charge"]}), ("sub", 1, {}), ('"{{kind}}"', 2, {"kind": ["call"]})],
)
async def test_a_corrected_cell_that_a_half_done_sub_workflow_used_is_told(desk, api, called, column, told):
    api.answer = refuses_bad_names
    desk.workflow("sub", TWO_STEPS)
    given = '{id: "{{order}}", name: "{{who}}"}'
    desk.workflow("w", f"steps: [{{id: call, run: {{workflow: {called}, with: {given}}}}}]")
    rows = await downloaded(desk, await desk.run("w", [["order", "who", "kind"], [1, "bad", "sub"]]))
    assert desk.paths() == ["/charge", "/tell"]
    rows[1][column] = "other"
    assert (await desk.prepare("w", rows)).batches[0].forecast.changed == told


async def test_a_corrected_cell_that_chooses_another_sub_workflow_skips_none_of_its_steps(desk, api):
    api.script(200, 400, 200)
    desk.workflow("w", 'steps: [{run: {workflow: "{{plan}}"}}]')
    desk.workflow("free", TWO_STEPS)
    desk.workflow("pro", TWO_STEPS.replace("path: /", "path: /pro-"))
    rows = await downloaded(desk, await desk.run("w", [["plan", "id", "name"], ["free", 1, "a"]]))
    rows[1][0] = "pro"
    assert counts(await desk.run("w", rows)) == {"succeeded": 1}
    assert desk.paths() == ["/charge", "/tell", "/pro-charge", "/pro-tell"]
