import pytest

STEPS = """
    steps:
      - {http: {connection: api, method: POST, path: /a}, checkpoint: CHECKPOINT}
      - loop: {rows: [1], steps: [http: {connection: api, method: POST, path: /b}]}
      - for-each: {rows: [1], steps: [http: {connection: api, method: POST, path: /c}]}
      - http: {connection: api, method: POST, path: /bad}
"""
WAYS = [
    (True, False, ["/bad"]),
    (True, True, ["/b", "/c", "/bad"]),
    (False, False, ["/a", "/b", "/c", "/bad"]),
    (False, True, ["/a", "/b", "/c", "/bad"]),
]


@pytest.mark.parametrize("rows", [None, [["id"], [1]]])
@pytest.mark.parametrize(("resumable", "checkpoint", "repeated"), WAYS)
async def test_where_a_retry_begins(desk, api, play, rows, resumable, checkpoint, repeated):
    view = await play(f"    resumable: {resumable}" + STEPS.replace("CHECKPOINT", str(checkpoint)), rows)
    api.answer = 200
    assert (await desk.steer("retry", view)).went_well
    assert desk.paths()[4:] == repeated


@pytest.mark.parametrize(
    "ending",
    [
        "deadline: 1s, steps: [POST, wait: {for: 1h}]",
        "steps: [POST], outputs: {a: '{{1 / 0}}'}",
        "steps: [POST, end: {failure: no good}]",
    ],
)
async def test_a_run_that_is_not_resumable_starts_afresh_however_it_failed(desk, play, ending):
    view = await play(f"{{resumable: false, {ending}}}".replace("POST", "http: {connection: api, method: POST}"))
    assert view.state == "failed"
    await desk.steer("retry", view)
    assert len(desk.paths()) == 2


async def test_a_restart_is_no_retry_and_repeats_nothing(desk, api):
    desk.workflow("main", "    resumable: false" + STEPS.replace("CHECKPOINT", "false").replace("/bad", "/d"))
    api.hold(lambda request: request.path == "/b")
    view = await desk.start("main")
    await desk.requests(2)
    api.release()
    await desk.close()
    await (await desk.engine()).recover()
    assert (await desk.wait(view)).state == "succeeded"
    assert desk.paths() == ["/a", "/b", "/c", "/d"]
