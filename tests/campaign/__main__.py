"""The fault campaign: `make campaign`. It prints its figures, and exits 1 if the promise was broken."""

import argparse
import asyncio
import itertools
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bot import logs
from tests.campaign.audit import BREACHES
from tests.campaign.crowd import Crowd
from tests.campaign.kills import PHASES, SlackTrial, TerminalTrial
from tests.campaign.ledger import Ledger
from tests.journeys.home import Home
from tests.journeys.office import Office

TRIALS_AT_ONCE = 4


def play(number, seed, rows):
    """A home in which something went wrong is kept."""
    home = Home(Path(tempfile.mkdtemp(prefix=f"rowcall-trial-{number}-")))
    home.env["PYTHONPATH"] = os.pathsep.join(sys.path)
    in_slack, is_keyed, seed = number % 3 == 1, number % 2 == 1, f"{seed} {number}"
    with Ledger(seed, rows) as ledger, Office(home) as office:
        trial = (SlackTrial if in_slack else TerminalTrial)(home, ledger, seed, is_keyed)
        try:
            figures = trial.play(office) if in_slack else trial.play()
        except Exception as error:
            error.add_note(f"Trial {number} is kept in {home.path}")
            raise
        finally:
            trial.process.kill()
    if breaches := [name for name in BREACHES if figures[name]]:
        print(f"Trial {number}, kept in {home.path}: {', '.join(breaches)}", file=sys.stderr)
    else:
        shutil.rmtree(home.path)
    return figures


def kill(kills, seed, rows):
    played, numbers = [], itertools.count()

    def play_on(_):
        while (number := next(numbers)) < TRIALS_AT_ONCE or sum(figures["kills"] for figures in played) < kills:
            played.append(play(number, seed, rows))
            print(f"{sum(figures['kills'] for figures in played):,} kills", file=sys.stderr)

    with ThreadPoolExecutor(TRIALS_AT_ONCE) as pool:
        list(pool.map(play_on, range(TRIALS_AT_ONCE)))
    figures = sum(played, Counter(trials=len(played)))
    commands = [f"rowcall {command}" for command in ("run", "resume", "retry", "serve")]
    work = sorted(figures.keys() - {*PHASES, *commands, *BREACHES, "kills"})
    for heading, names in ("Kills", ["kills", *commands]), ("By phase", PHASES), ("Work", work), ("Breaches", BREACHES):
        show(heading, {name: figures[name] for name in names})
    return not any(figures[name] for name in BREACHES)


def crowd(rows, small):
    logs.configure(str, serving=False)
    with tempfile.TemporaryDirectory(prefix="rowcall-crowd-") as folder:
        figures, breaches = asyncio.run(Crowd(Path(folder), rows, small).play())
    for heading, lines in (*figures.items(), ("Breaches", breaches)):
        show(heading, lines)
    return not any(breaches.values())


def show(heading, figures):
    print(f"\n{heading}", *(f"{value:>12,}  {name}" for name, value in figures.items()), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=1000, help="at least so many; 0 leaves this part out")
    parser.add_argument("--rows", type=int, default=200, help="with effects, in each sheet that is run under kills")
    parser.add_argument("--large", type=int, default=1_000_000, help="rows of the large batch; 0 leaves this part out")
    parser.add_argument("--small", type=int, default=50, help="how many small batches run at once beside it")
    options, began, held = parser.parse_args(), time.monotonic(), True
    if options.kills:
        held &= kill(options.kills, options.seed, options.rows)
    if options.large:
        held &= crowd(options.large, options.small)
    print(f"\nThe promise {'held' if held else 'was broken'}. Seed {options.seed}, {time.monotonic() - began:.0f} s.")
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
