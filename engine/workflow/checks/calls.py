"""What `run` and `for-each` steps start, and what they hand to it."""

from collections.abc import Iterator, Mapping

from engine.errors import did_you_mean, shorten
from engine.workflow.checks.declarations import misfit
from engine.workflow.checks.subject import Finding, Subject, is_call
from engine.workflow.flow import EXIT, Flow
from engine.workflow.model import Pacing, Step
from engine.workflow.needs import callee_of, per_row
from engine.workflow.program import BUILT_IN_NAMES, Program
from engine.workflow.spec import Location
from engine.workflow.templates import Tree


def callees(subject: Subject) -> Iterator[Finding]:
    for at, step in subject.program.steps:
        body = (*at, step.body.kind)
        if not is_call(step):
            continue
        if callee := callee_of(step, subject.program, subject.library):
            yield from _given(subject, step, body, callee)
        elif (named := getattr(step.body, "workflow", None)) and named.constant:
            name = shorten(named.text({}))
            mend = did_you_mean(name, subject.library) or f" Add workflows/{name}.yaml, or mend it if it has errors."
            yield Finding((*body, "workflow"), f"unknown workflow '{name}'.{mend}")


def _given(subject: Subject, step: Step, body: Location, callee: Program) -> Iterator[Finding]:
    given: dict[str, Tree] = getattr(step.body, "with_", {})
    is_whole = callee.source is not subject.program.source or not subject.loaded.is_damaged(callee.at)
    if not given or not is_whole:
        return
    usable = _usable_by(callee, step, subject.library)
    for name, tree in given.items():
        at = (*body, "with", name)
        if name in BUILT_IN_NAMES or name in subject.settings.variables:
            yield Finding(at, f"`{name}` is read-only, so `with` cannot give it. Choose another name")
        elif usable is not None and name not in usable:
            who = "the inline steps have" if callee.parent else f"the workflow '{callee.name}' has"
            yield Finding(at, f"{who} no use for `{name}`.{did_you_mean(name, usable) or ' Remove it.'}")
        elif name in callee.declared and (fault := misfit(tree, callee.declared[name])):
            yield Finding(at, f"`{name}`: {fault}. Change the value, or its declaration")


def _usable_by(callee: Program, step: Step, library: Mapping[str, Program]) -> set[str] | None:
    """Every name that it, or whatever it starts, declares or reads; None when only running it can tell."""
    started = _started_by(callee, library)
    calls = [(step, callee)] + [
        (call, callee_of(call, program, library)) for program in started for _, call in program.steps if is_call(call)
    ]
    names: set[str] = set()
    for call, program in calls:
        if program is None:
            return None
        of_batch = per_row(program, call.body if isinstance(call.body, Pacing) else None)
        names.update(program.workflow.inputs, program.own_variables, program.workflow.batch.key)
        for dynamic in filter(None, [*(use.dynamic for use in program.uses), *of_batch]):
            if dynamic.reads_any_column:
                return None
            names |= dynamic.names | dynamic.columns
    return names


def _started_by(program: Program, library: Mapping[str, Program]) -> list[Program]:
    """Itself, and all that it starts, however indirectly."""
    found = [program]
    for caller in found:
        for _, step in caller.steps:
            if is_call(step) and (callee := callee_of(step, caller, library)) and callee not in found:
                found.append(callee)
    return found


def endless(subject: Subject) -> Iterator[Finding]:
    """A program can end if some way through it calls only programs that can. The others never do."""
    program, library = subject.program, subject.library
    if program.parent or not program.callees:
        return
    flows = {
        started: Flow(started, subject.loaded.is_damaged) if started.source is program.source else Flow(started)
        for started in _started_by(program, library)
    }
    while ending := [one for one in flows if not _stuck_at(one, flows, library)]:
        for one in ending:
            del flows[one]
    for at, callee in _stuck_at(program, flows, library) if program in flows else ():
        through = "" if callee.source is program.source else f", through '{callee.name}'"
        who = f"'{program.name}'" if program in _started_by(callee, library) else "a workflow"
        yield Finding(at, f"{who} calls itself without end{through}. Put an `if` on one of the calls")


def _stuck_at(
    program: Program, suspects: Mapping[Program, Flow], library: Mapping[str, Program]
) -> list[tuple[Location, Program]]:
    """The calls to suspects, if the program cannot end without making one."""
    flow = suspects[program]
    calls = {
        at: callee
        for at, step in program.steps
        if _surely_calls(step) and (callee := callee_of(step, program, library)) and callee in suspects
    }
    reached = flow.reached([flow.start], lambda at, edge: at not in calls or edge.why == "skipped")
    return [] if EXIT in reached else [(at, callee) for at, callee in calls.items() if at in reached]


def _surely_calls(step: Step) -> bool:
    """A batch may have no rows, unless they are written out."""
    rows: Tree | None = getattr(step.body, "rows", None)
    return is_call(step) and (rows is None or (isinstance(rows.source, list) and bool(rows.source)))
