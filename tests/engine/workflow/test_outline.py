import re

from engine.workflow.outline import mermaid, outline
from tests.engine.workflow.samples import EVERYTHING, program

SMALL = """
    description: Refunds an order
    inputs: {amount: {type: decimal, max: 99.50}}
    deadline: 120m
    steps:
      - {id: pay, if: amount > 0, http: {connection: api, path: /pay}, on-failure: {go-to: sorry}}
      - branch: {arms: [{when: amount > 50, steps: [end: success]}]}
      - {id: sorry, end: {failure: No luck}}
    outputs: {status: "{{pay--status}}"}
"""


def test_the_outline_shows_inputs_conditions_and_failure_edges():
    assert outline(program(SMALL), implied=["order"]).splitlines() == [
        "w: Refunds an order",
        "Inputs",
        "  amount: decimal, max: 99.50",
        "  order: text, implied",
        "Steps",
        "  1. pay: http",
        "     if: amount > 0",
        "     connection: api",
        "     path: /pay",
        "     on-failure: {go-to: sorry}",
        "  2. branch",
        "     arm 1, when: amount > 50",
        "       1. end success",
        "  3. sorry: end failure: No luck",
        "Outputs",
        "  status: {{pay--status}}",
        "Options",
        "  deadline: 2h",
    ]


def test_nested_and_inline_steps_each_appear_once():
    everything = program(EVERYTHING)
    count = sum(len(member.steps) for member in everything.family())
    assert len(re.findall(r"^ +\d+\. ", outline(everything), re.MULTILINE)) == count
    assert len(re.findall(r"^ +n\d+\[", mermaid(everything), re.MULTILINE)) == count


def test_the_chart_has_each_way_through():
    chart = mermaid(program(SMALL))
    names = dict(re.findall(r'(n\d+)\(?\["(\w+)', chart))
    arrows = {(names[a], label, names[b]) for a, label, b in re.findall(r'(n\d+) -\.?->(?:\|"(.*)"\|)? (n\d+)', chart)}
    assert arrows == {
        ("w", "", "pay"),
        ("pay", "", "branch"),
        ("pay", "on failure", "sorry"),
        ("branch", "arm 1, when: amount #62; 50", "end"),
        ("branch", "", "sorry"),
        ("end", "", "end"),
        ("sorry", "", "end"),
    }


def test_what_people_wrote_stays_text():
    odd = program(r'steps: [end: {failure: "\"]\nclick n1 <b>`x`</b> %% | \e[2J"}]')
    (label,) = re.findall(r'\["end<br>(.*)"\]', mermaid(odd))
    assert not set(label) & set('"<>`%|\x1b')
    assert len(outline(odd).splitlines()) == 3 and "\x1b" not in outline(odd)
