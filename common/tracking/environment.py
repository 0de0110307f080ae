"""The versions, commit and hardware that a result came from."""

import os
import platform
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from common.config.schema import AlgorithmConfig
from common.config.sections.reward import RewardConfig
from common.console import warn
from common.files import digest_file
from common.formats import read_versioned, write_versioned

CHECKOUT = Path(__file__).resolve().parents[2]


def describe_environment() -> dict[str, object]:
    return {
        "python": platform.python_version(),
        "packages": dict(_packages()),
        "commit": _git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"),
        "hardware": {
            "platform": platform.platform(),
            "cpus": os.cpu_count(),
            "gpus": _gpus(),
        },
    }


def digest_reward_files(config: RewardConfig) -> dict[str, str]:
    return _digest_files(config.custom)


def record_algorithm_files(run: Path, config: AlgorithmConfig, is_resumed: bool) -> None:
    """Adds the digests of a user's loss and baseline to the run's environment.json."""
    if not (digests := _digest_files(config.users_functions)):
        return
    stored = read_versioned(run / "environment.json")
    if not is_resumed or "algorithm_files" not in stored:
        stored["algorithm_files"] = digests
    latest = stored.get("resumed", [stored])[-1]
    # What is there stays credited to the code that made it.
    if latest.setdefault("algorithm_files", digests) != digests:
        kept = {key: latest[key] for key in latest if key not in ("format_version", "resumed")}
        stored["resumed"] = [*stored.get("resumed", []), kept | {"algorithm_files": digests}]
    if stored["algorithm_files"] != digests:
        warn(f"The file of a loss or a baseline has changed since the steps in {run} were taken.")
    write_versioned(run / "environment.json", stored)


def _digest_files(targets: Mapping[str, str]) -> dict[str, str]:
    files = {name: Path(target.rpartition(":")[0]).expanduser() for name, target in targets.items()}
    return {name: digest_file(file) for name, file in files.items() if file.is_file()}


@cache
def _packages() -> list[tuple[str, str]]:
    """Reading them takes a second, and a process goes on with the versions that it began with."""
    described = (package.metadata for package in distributions())
    return sorted((one["Name"], one["Version"]) for one in described if one["Name"])


def _git(*arguments: str) -> str | None:
    # An installed copy may lie inside someone else's repository, whose commit is not ours.
    if not (CHECKOUT / ".git").exists():
        return None
    try:
        done = subprocess.run(["git", *arguments], cwd=CHECKOUT, capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return done.stdout.strip() or None


def _gpus() -> list[str]:
    # A task that never imported torch used no GPU, and should not wait seconds to say so.
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    return [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
