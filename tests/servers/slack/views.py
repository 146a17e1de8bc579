"""Modals and the Home tab: their methods, and what a person's entries look like to the bot."""

import time

from tests.servers.slack.methods import method
from tests.servers.slack.workspace import No, View

TRIGGER_LIFE = 3
# For each kind of element: where its value is reported, and where its initial one is given.
VALUE_KEYS = {
    "static_select": ("selected_option", "initial_option"),
    "radio_buttons": ("selected_option", "initial_option"),
    "overflow": ("selected_option", None),
    "checkboxes": ("selected_options", "initial_options"),
    "multi_static_select": ("selected_options", "initial_options"),
    "users_select": ("selected_user", "initial_user"),
    "multi_users_select": ("selected_users", "initial_users"),
    "conversations_select": ("selected_conversation", "initial_conversation"),
    "datepicker": ("selected_date", "initial_date"),
    "timepicker": ("selected_time", "initial_time"),
    "datetimepicker": ("selected_date_time", "initial_date_time"),
    "file_input": ("files", None),
    "button": ("value", "value"),
}


def new_view(slack, user, body, surface="modal"):
    return View(slack.new_id("V"), user, slack.accept(body, surface), slack.new_id("h"))


def redraw(slack, view, body):
    view.body, view.hash = slack.accept(body, view.body["type"]), slack.new_id("h")


def push(slack, user, body):
    if len(stack := slack.modals.setdefault(user, [])) >= 3:
        raise No("push_limit_reached")
    stack.append(new_view(slack, user, body))
    return {"view": stack[-1].wire()}


def spend_trigger(slack, args):
    if not (trigger := slack.triggers.get(args["trigger_id"])):
        raise No("invalid_trigger_id")
    user, issued, used = trigger
    if used or time.monotonic() - issued > TRIGGER_LIFE:
        slack.problems.append("a trigger id was used twice or too late")
        raise No("exchanged_trigger_id" if used else "expired_trigger_id")
    trigger[2] = True
    return user


@method("views.open", per_minute=100)
def open_view(slack, args):
    user = spend_trigger(slack, args)
    slack.modals[user] = []
    return push(slack, user, args["view"])


@method("views.push", per_minute=100)
def push_view(slack, args):
    return push(slack, spend_trigger(slack, args), args["view"])


@method("views.update", per_minute=100)
def update_view(slack, args):
    views = [*slack.homes.values(), *(view for stack in slack.modals.values() for view in stack)]
    if not (view := next((view for view in views if view.id == args["view_id"]), None)):
        raise No("not_found")
    if args.get("hash", view.hash) != view.hash:
        raise No("hash_conflict")
    redraw(slack, view, args["view"])
    return {"view": view.wire()}


@method("views.publish", per_minute=100)
def publish_view(slack, args):
    view = slack.homes[args["user_id"]] = new_view(slack, args["user_id"], args["view"], "home")
    return {"view": view.wire()}


def answer_submission(slack, view, ack):
    stack, action = slack.modals[view.user], ack.get("response_action")
    if action == "errors":
        inputs = {block["block_id"] for block in view.blocks if block["type"] == "input"}
        slack.problems += [f"an error for {name}, which is no input" for name in ack["errors"] if name not in inputs]
    elif action == "update":
        redraw(slack, view, ack["view"])
    elif action == "push":
        push(slack, view.user, ack["view"])
    elif action == "clear":
        stack.clear()
    elif view in stack:
        stack.remove(view)


def reported(element, entry=None):
    """An element's state, given what the person entered. Options are chosen by label or value."""
    key, initial = VALUE_KEYS.get(element["type"], ("value", "initial_value"))
    if entry is None:
        entry = element.get(initial, [] if key.endswith("s") else None)
    elif key == "selected_option":
        entry = _option(element, entry)
    elif key == "selected_options":
        entry = [_option(element, each) for each in entry]
    return {"type": element["type"], key: entry}


def _option(element, name):
    options = [option for group in element.get("option_groups", [element]) for option in group["options"]]
    for option in options:
        if name in (option["value"], option["text"]["text"]):
            return option
    raise AssertionError(f"'{name}' is not among {[option['text']['text'] for option in options]}")


def with_state(view):
    values = {}
    for block in view.blocks:
        for element in (block.get("element"), block.get("accessory"), *block.get("elements", ())):
            if element and "action_id" in element and element["type"] != "button":
                entry = view.values.get((block["block_id"], element["action_id"]))
                values.setdefault(block["block_id"], {})[element["action_id"]] = reported(element, entry)
    return view.wire() | {"state": {"values": values}}
