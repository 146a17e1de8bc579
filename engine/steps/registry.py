"""Every step kind. Each is imported when a workflow first uses it."""

import importlib

from engine.steps.kind import Kind

KINDS = {
    "set": "set_variables.Set",
    "run": "run.Run",
    "for-each": "for_each.ForEach",
    "loop": "loop.Loop",
    "branch": "branch.Branch",
    "go-to": "go_to.GoTo",
    "end": "end.End",
    "wait": "wait.Wait",
    "approval": "approval.ApprovalStep",
    "table": "table.TableStep",
    "filter": "filter.Filter",
    "npath": "npath.NPath",
    "document": "document.Document",
    "python": "python.Python",
    "http": "http.Http",
    "sql": "sql.Sql",
    "procedure": "procedure.Procedure",
    "email": "email.Email",
    "slack": "slack.Slack",
    "export": "export.Export",
    "fetch": "fetch.Fetch",
}


def kind_named(name: str) -> type[Kind]:
    module, _, model = KINDS[name].partition(".")
    kind: type[Kind] = getattr(importlib.import_module(f"engine.steps.{module}"), model)
    return kind
