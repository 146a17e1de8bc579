"""Random workflows made of every construct.

Each step stirs what it learnt into a number that every later request and table row carries, so a step that is
repeated, skipped or given stale fields changes what the outside world sees.
"""

import itertools
import random

LEAVES = ["send"] * 4 + ["read", "add", "add", "wait", "end", "skip_ahead", "again"]
NESTED = ["loop", "branch", "branch", "call", "batch", "batch"]


def stir(number, *values):
    added = " + ".join(f"({value} | default(1) | integer)" for value in values)
    return {"set": {number: f"{{{{ ({number} * 31 + {added}) % 9973 }}}}"}}


class Generator:
    """Each method gives a few steps. `number` names the variable that they stir."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.ids = (f"s{n}" for n in itertools.count())
        self.workflows = {}
        steps = self.steps("n", depth=3, count=5)
        for step in steps:
            if self.chance(0.1):
                step["checkpoint"] = True
        if self.chance(0.15):
            steps.append(stir("n", "log--table | length"))
        first = [{"id": "log", "table": {"create": ["step", "number"]}}, {"set": {"n": 1, "book": "{{log--table}}"}}]
        self.workflows["main"] = {"steps": first + steps, "outputs": {"n": "{{n}}"}, "resumable": self.chance(0.9)}

    def chance(self, share):
        return self.random.random() < share

    def steps(self, number, depth, count=2):
        kinds = [self.random.choice(NESTED if self.chance(0.2 * depth) else LEAVES) for _ in range(count)]
        return [step for kind in kinds for step in getattr(self, kind)(next(self.ids), number, depth - 1)]

    def sometimes(self, number, one_in):
        return f"{number} % {one_in} == {self.random.randrange(one_in)}"

    def handling(self):
        return {"on-failure": "continue"} if self.chance(0.6) else {}

    def send(self, name, number, depth):
        body = {"step": name, "number": f"{{{{{number}}}}}", "fragile": self.chance(0.3)}
        step = {"id": name, "http": {"connection": "api", "json": body}, "expect": "json.ok", **self.handling()}
        if self.chance(0.2):
            step["if"] = self.sometimes(number, 2)
        return [step, stir(number, f"{name}--json.number")]

    def read(self, name, number, depth):
        step = {"id": name, "http": {"connection": "api", "path": f"/{{{{{number}}}}}"}, **self.handling()}
        return [step, stir(number, f"{name}--json.number")]

    def add(self, name, number, depth):
        key = {"key": ["step", "number"]} if self.chance(0.3) else {}
        row = {"step": name, "number": f"{{{{{number}}}}}"}
        return [{"table": {"to": "{{book}}", "add": row, **key}}]

    def wait(self, name, number, depth):
        return [{"wait": {"for": f"{self.random.randint(1, 15)}ms"}}]

    def end(self, name, number, depth):
        outcome = self.random.choice(["success", {"failure": f"ended at {{{{{number}}}}}"}])
        return [{"if": self.sometimes(number, 4), "end": outcome}]

    def skip_ahead(self, name, number, depth):
        start = self.send(next(self.ids), number, depth)[0] | {"on-failure": {"go-to": name}}
        jump = {"if": self.sometimes(number, 2), "go-to": name}
        return [start, jump, *self.steps(number, depth, 1), {"id": name, **stir(number, "2")}]

    def again(self, name, number, depth):
        return [
            {"set": {f"{name}-turns": 0}},
            {"id": name, "set": {f"{name}-turns": f"{{{{{name}-turns + 1}}}}"}},
            *self.steps(number, depth, 1),
            {"if": f"{name}-turns < 3", "go-to": name},
        ]

    def rows(self):
        return [{"cell": self.random.randrange(50)} for _ in range(self.random.randint(1, 3))]

    def loop(self, name, number, depth):
        steps = [stir(number, f"{name}-row.cell", "loop.index"), *self.steps(number, depth)]
        way_out = self.random.choice(["fail", "next", "exit"])
        body = {"rows": self.rows(), "as": f"{name}-row", "steps": steps, "on-row-failure": way_out}
        return [{"id": name, "loop": body, **self.handling()}, stir(number, f"{name}--failures")]

    def branch(self, name, number, depth):
        own = [f"{name}-arm{n}" for n in range(self.random.randint(2, 3))]
        arms = [{"steps": self.steps(each, depth)} for each in own]
        mode = self.random.choice(["all", "all", "all-true", "first-true"])
        for arm, each in zip(arms, own, strict=True):
            if self.chance(0.4) or mode == "first-true":
                arm["when"] = self.sometimes(number, 2)
            if self.chance(0.2):
                arm["steps"].insert(0, {"if": self.sometimes(each, 2), "go-to": "merge"})
        body = {"mode": mode, "arms": arms, "all-must-succeed": self.chance(0.6)}
        start = {"set": dict.fromkeys(own, f"{{{{{number}}}}}")}
        return [start, {"id": name, "branch": body, **self.handling()}, stir(number, *own)]

    def call(self, name, number, depth):
        self.workflows[name] = {
            "inputs": {"m": "integer", "book": "table"},
            "steps": self.steps("m", depth),
            "outputs": {"m": "{{m}}"},
            "concurrent": self.chance(0.6),
        }
        calls = []
        for each in (name, f"{name}-too")[: self.random.randint(1, 2)]:
            given = {"m": f"{{{{{number}}}}}"}
            calls += [{"id": each, "run": {"workflow": name, "with": given}, **self.handling()}]
            calls += [stir(number, f"{each}--m")]
        return calls

    def batch(self, name, number, depth):
        body = {
            "rows": self.rows(),
            "steps": [stir(number, "cell"), *self.steps(number, depth)],
            "concurrency": self.random.randint(1, 3),
            "pause-after": 0,
        }
        if self.chance(0.3):
            body["tolerate"] = 0
        counted = stir(number, f"{name}--successful-runs")
        if self.chance(0.6):
            return [{"id": name, "for-each": body, **self.handling()}, counted]
        steps = [{"id": name, "for-each": body | {"complete-immediately": True}}, *self.steps(number, 0, 1)]
        return [*steps, {"wait": {"batch": name}, **self.handling()}, counted] if self.chance(0.7) else steps
