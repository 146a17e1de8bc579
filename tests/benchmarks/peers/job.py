"""The job that each peer is given: the same rows, and the same work for each, as Rowcall."""

import argparse
import csv
import json
import time
from pathlib import Path

CONCURRENCY = 100

_parser = argparse.ArgumentParser()
_parser.add_argument("sheet", type=Path)
_parser.add_argument("--url", help="where to post each row; without it, three texts are made for each")
_parser.add_argument("--uvloop", action="store_true")
options = _parser.parse_args()

with options.sheet.open(newline="") as _file:
    rows = [row | {"id": int(row["id"]), "amount": int(row["amount"])} for row in csv.DictReader(_file)]

TEXTS = ("Dear {name}", "{name} <{email}>", "{id} owes {amount}")


def report(succeeded, began):
    print(json.dumps({"succeeded": succeeded, "seconds": time.perf_counter() - began}), flush=True)
