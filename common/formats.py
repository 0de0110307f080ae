"""The version that every stored format carries."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from common.errors import UserError
from common.files import write_json

FORMAT_VERSION = 1
MODEL_NOTE = "faithful_rl.json"
ADAPTER_FILE = "adapter.safetensors"


class DamagedFile(UserError):
    pass


def write_versioned(path: Path, record: Mapping[str, object]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **record})


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        is_newer = record["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedFile(f"{path} is damaged or not ours: {error!r}.") from error
    if is_newer:
        raise UserError(
            f"{path} has format version {record['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade faithful-rl."
        )
    return record


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    """The lines of a JSON lines file of ours, less a last one that is still being written."""
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                if line.strip():
                    yield json.loads(line)
            except ValueError as error:
                if line.endswith(b"\n"):
                    raise DamagedFile(
                        f"{path}, line {number} is damaged: {error}. Mend or delete that line."
                    ) from error
