"""What Temporal's workers gain and cost: python -m tests.benchmarks.workers [--rows N]

It needs two idle cores. Rates are by the wall clock, between the first step's end and the last one's.
"""

import argparse
import tempfile
from pathlib import Path

import psutil

from tests.journeys.home import Home
from tests.servers.temporal import Temporal, start_worker

SCRIPT = """
    import time

    def burn(milliseconds):
        end = time.thread_time() + milliseconds / 1000
        while time.thread_time() < end:
            pass
        return {"ended": time.time()}
"""
WORKFLOW = """
    batch: {runs-on: temporal, concurrency: CONCURRENCY}
    steps: [{id: burn, python: {script: tools.py, function: burn, with: {milliseconds: MILLISECONDS}}}]
    outputs: {ended: "{{burn--ended}}"}
"""


def processor_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(server, rows, milliseconds, workers, slots):
    """Steps a second, and the processor's milliseconds for a step in the bot, the workers and the server."""
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        home.settings(temporal=server.settings())
        home.write("scripts/tools.py", SCRIPT)
        concurrency = str(2 * workers * slots)
        home.workflow("burn", WORKFLOW.replace("CONCURRENCY", concurrency).replace("MILLISECONDS", str(milliseconds)))
        sheet = home.sheet("rows.csv", [["n"], *([n] for n in range(rows))])
        try:
            fleet = [psutil.Process(start_worker(home, slots).pid) for _ in range(workers)]

            def spent():
                ended_children = sum(psutil.Process().cpu_times()[2:4])
                return ended_children, processor_seconds(fleet), processor_seconds([psutil.Process(server.pid)])

            before = spent()
            assert home.spawn("run", "burn", sheet, "--yes", "--results", "out.csv").wait(3600) == 0
            costs = [(after - earlier) * 1000 / rows for earlier, after in zip(before, spent(), strict=True)]
        finally:
            for process in home.processes:
                process.kill()
        ends = sorted(float(row["ended"]) for row in home.read_csv("out.csv"))
        return (rows - workers) / (ends[-1] - ends[workers - 1]), *costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100, help="of 200 ms; ten times as many empty steps follow")
    rows, server = parser.parse_args().rows, Temporal().start()
    one, two = (measure(server, rows, 200, workers, 1)[0] for workers in (1, 2))
    print(f"200 ms steps: {one:.2f}/s on one worker, {two:.2f}/s on two, {two / one:.2f} times as fast", flush=True)
    rate, bot, worker, temporal = measure(server, 10 * rows, 0, 1, 50)
    print(f"empty steps: {rate:.0f}/s. Processor ms a step: bot {bot:.1f}, worker {worker:.1f}, server {temporal:.1f}")


if __name__ == "__main__":
    main()
