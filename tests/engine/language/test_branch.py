import json

import pytest


def call(path, **options):
    return {"http": {"connection": "api", "path": path}, **options}


def branching(*arms, **options):
    arms = [arm if isinstance(arm, dict) else {"steps": arm} for arm in arms]
    options = {name.replace("_", "-"): value for name, value in options.items()}
    return json.dumps({"steps": [{"branch": {"arms": arms, **options}}, call("/merged")]})


ARMS = [{"when": when, "steps": [call(f"/{n}")]} for n, when in enumerate(["1 > 2", "2 > 1", "3 > 1"])]


async def test_all_runs_the_true_arms_at_once(desk, api):
    api.hold()
    desk.workflow("main", branching(*ARMS))
    view = await desk.start("main")
    await desk.requests(2)
    assert sorted(desk.paths()) == ["/1", "/2"]
    api.release()
    await desk.wait(view)
    assert desk.paths()[2:] == ["/merged"]


@pytest.mark.parametrize(("mode", "paths"), [("all-true", ["/1", "/2"]), ("first-true", ["/1"])])
async def test_the_other_modes_go_in_order(desk, api, play, mode, paths):
    await play(branching(*ARMS, mode=mode))
    assert (desk.paths(), api.most_busy) == ([*paths, "/merged"], 1)


BAD, GOOD, FATAL = [call("/bad")], [call("/good")], [{"end": {"failure": "no"}}]


@pytest.mark.parametrize("mode", ["all", "all-true"])
@pytest.mark.parametrize(
    ("arms", "strict", "state", "paths"),
    [
        ([ARMS[0]], True, "succeeded", {"/merged"}),
        ([BAD, GOOD], True, "failed", {"/bad", "/good"}),
        ([BAD, GOOD], False, "succeeded", {"/bad", "/good", "/merged"}),
        ([BAD, BAD], False, "failed", {"/bad"}),
        ([[call("/bad", **{"on-failure": {"go-to": "merge"}}), *GOOD]], True, "succeeded", {"/bad", "/merged"}),
        ([{"when": "2 > 1", "steps": [{"end": "success"}]}, GOOD], True, "succeeded", {"/good"}),
        ([{"when": "2 > 1", "steps": [{"end": "success"}]}, BAD], True, "failed", {"/bad"}),
        ([{"when": "2 > 1", "steps": FATAL}, GOOD], False, "failed", {"/good"}),
    ],
)
async def test_the_merge_rule(desk, play, mode, arms, strict, state, paths):
    view = await play(branching(*arms, mode=mode, all_must_succeed=strict))
    assert (view.state, set(desk.paths())) == (state, paths)


async def test_parallel_arms_see_nothing_of_each_other_until_they_merge(outputs_of):
    assert await outputs_of("""
        steps:
          - set: {a: old}
          - branch:
              arms:
                - steps: [set: {a: new}, {id: send, http: {connection: api}}]
                - steps: [wait: {for: 5ms}, set: {b: "{{a}}"}]
        outputs: {all: "{{a}} {{b}} {{send--status}}"}
    """) == {"all": "new old 200"}


async def test_a_retry_repeats_only_the_failed_arm(desk, api, play):
    view = await play(branching(BAD, GOOD))
    api.answer = 200
    await desk.steer("retry", view)
    assert sorted(desk.paths()) == ["/bad", "/bad", "/good", "/merged"]
