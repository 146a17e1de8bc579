"""The `rowcall` command. Each command's module is imported only when it is the one that was typed."""

import os
import sys

from bot.cli import exit_status


def main() -> int:
    try:
        status = _answer(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as in `rowcall preview big.csv --json | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return exit_status.WENT_WRONG
    except KeyboardInterrupt:
        return exit_status.WENT_WRONG
    return status


def _answer(words: list[str]) -> int:
    from cyclopts import CycloptsError

    from bot.cli.app import app
    from engine.errors import RowcallError

    try:
        command, arguments, _ = app.parse_args(words, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        typed = f"rowcall {words[0]}" if words and words[0] in app else "rowcall"
        return _refuse(f"{error}\n`{typed} --help` shows what it takes.", as_json="--json" in words)
    try:
        answer = command(*arguments.args, **arguments.kwargs)
        if hasattr(answer, "__await__"):
            from bot.cli.interrupts import run_until_done

            answer = run_until_done(answer)
    except RowcallError as error:
        return _refuse(str(error) + _option_that_settles(error), as_json="--json" in words)
    except BrokenPipeError:
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return _refuse(f"{where}{error.strerror or error}.", as_json="--json" in words)
    return int(answer or exit_status.WENT_WELL)


def _option_that_settles(error: Exception) -> str:
    from engine.sheets.contract import Unsettled

    if not isinstance(error, Unsettled) or not error.option:
        return ""
    option = "--" + error.option.replace("_", "-")
    choices = "".join(f"\n  {option} {value}  reads it as {sample}" for value, sample in error.choices.items())
    return f"\nAdd {option}{':' if choices else '.'}{choices}"


def _refuse(message: str, *, as_json: bool) -> int:
    from bot.cli import screen

    screen.messages.problem(message)
    if as_json and not screen.data.has_begun:
        screen.data.write_object({"error": screen.masked(message)})
    return exit_status.REFUSED
