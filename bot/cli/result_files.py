"""Where results go: one file for each batch."""

import os
from pathlib import Path

from engine.errors import Refused
from engine.names import field_name
from engine.records import Records, require_results_path
from engine.views import RunView


def require_writable(path: Path) -> None:
    require_results_path(path)
    if path.is_dir():
        raise Refused(f"{path} is a folder. Give the results a file's name.")
    if not os.access(path.absolute().parent, os.W_OK):
        raise Refused(f"The results cannot be written in {path.absolute().parent}. Check its permissions.")


async def write_results(records: Records, view: RunView, path: Path) -> list[Path]:
    """Of several batches, each file's name has its batch's number and step."""
    if len(view.batches) < 2:
        await records.write_results(view.id, path)
        return [path]
    paths = []
    for number, batch in enumerate(view.batches, 1):
        paths.append(path.with_stem(f"{path.stem}-{number}-{field_name(batch.label)}"))
        await records.write_results(view.id, paths[-1], batch.id)
    return paths
