"""The version that every stored format carries."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common.errors import UserError
from common.tracking.files import write_json

FORMAT_VERSION = 1
MODEL_NOTE = "faithful_rl.json"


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
