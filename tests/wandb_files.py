"""Reads back what W&B's client wrote offline."""

import json
import struct
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

from common.tracking.run_folder import RunFolder
from tests.helpers import read_jsonl

BLOCK, HEADER = 32768, 7
ENDS_A_RECORD = (1, 4)


def read_records(path):
    """After seven bytes of its own, the file is a LevelDB log of protobuf records."""
    data, at, pieces = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pieces += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in ENDS_A_RECORD:
            yield Record.FromString(pieces)
            pieces = b""


def as_dict(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


class OfflineRun:
    def __init__(self, folder):
        (file,) = folder.glob("*.wandb")
        self._records = list(read_records(file))
        self.run = self._all("run")[0]
        self.config = as_dict(self.run.config.update)
        self.history = [as_dict(record.item) for record in self._all("history")]
        self.summary = as_dict(item for record in self._all("summary") for item in record.update)
        self.axes = {record.glob_name: record.step_metric for record in self._all("metric")}
        self.exit_codes = [record.exit_code for record in self._all("exit")]

    def _all(self, kind):
        return [getattr(record, kind) for record in self._records if record.HasField(kind)]

    def metrics(self):
        """The history without W&B's own keys and the tables."""
        return [
            {key: value for key, value in row.items() if not key.startswith(("_", "rollouts"))}
            for row in self.history
        ]

    def tables(self):
        """For each table, its rows, and the files that would be uploaded with it."""
        for artifact in self._all("artifact"):
            files = {entry.path: Path(entry.local_path) for entry in artifact.manifest.contents}
            table = json.loads(files["rollouts.table.json"].read_bytes())
            yield [dict(zip(table["columns"], row, strict=True)) for row in table["data"]], files


def logged(folder):
    return [RunFolder(folder).read_step_zero(), *read_jsonl(folder / "metrics.jsonl")]


def attempts(run_folder):
    return [OfflineRun(path) for path in sorted(run_folder.glob("wandb/offline-run-*"))]
