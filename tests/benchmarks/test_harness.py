import subprocess
import sys
from pathlib import Path


def test_the_benchmarks_still_run():
    """Tiny, and with no peers to install. No figure is judged."""
    lines = ["slow-sink", "slow-disk", "history"]
    command = [sys.executable, "-m", "tests.benchmarks", *lines, "--scale=0.001", "--rounds=1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(dict.fromkeys(row.split()[1] for row in done.stdout.splitlines()[2:])) == lines
