"""A sweep's jobs, and sweep.json, which lists them for the report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.config.schema import Config
from common.errors import UserError
from common.formats import DamagedFile, read_versioned, write_versioned
from common.tracking.run_folder import RunFolder


@dataclass(frozen=True)
class Job:
    folder: Path
    values: Mapping[str, str]
    """Those of the swept keys, and the seed."""
    overrides: Sequence[str]
    config: Config | None = None
    refusal: str | None = None
    """Why there is no config."""

    @property
    def title(self) -> str:
        return " ".join(map("=".join, self.values.items()))

    @property
    def extends_its_run(self) -> bool:
        return self.config is not None and RunFolder(self.folder).is_extended_by(self.config)


@dataclass(frozen=True)
class Sweep:
    name: str | None
    label: str
    """A slug of what its jobs share. Sweeps with the same label may share a folder."""
    folder: Path
    command: str
    baseline: Mapping[str, str]
    jobs: Sequence[Job]


def is_finished(folder: Path) -> bool:
    return RunFolder(folder).summary_file.exists()


def write_listing(sweep: Sweep) -> None:
    """Jobs that an earlier command finished stay listed, so `seed=3,4` adds to `seed=0,1,2`."""
    path = sweep.folder / "sweep.json"
    jobs = _finished_earlier(sweep, path) | {job.folder.name: job.values for job in sweep.jobs}
    first = sweep.jobs[0].values
    varying = {"seed"} | {k for of_job in jobs.values() for k in first if of_job[k] != first[k]}
    listed = [
        {
            "folder": name,
            "overrides": {key: value for key, value in values.items() if key in varying},
            "values": values,
        }
        for name, values in jobs.items()
    ]
    baseline = {key: value for key, value in sweep.baseline.items() if key in varying}
    head = {"name": sweep.name, "label": sweep.label, "command": sweep.command}
    try:
        sweep.folder.mkdir(parents=True, exist_ok=True)
        write_versioned(path, {**head, "baseline": baseline or None, "jobs": listed})
    except OSError as error:
        raise UserError(f"{sweep.folder} cannot be written: {error}") from error


def _finished_earlier(sweep: Sweep, path: Path) -> dict[str, Any]:
    way_out = "Choose another hydra.sweep.dir, or delete this one to start afresh."
    if all((sweep.folder / name).is_file() for name in ("environment.json", "config.yaml")):
        raise UserError(f"{sweep.folder} holds a single run. {way_out}")
    if not os.path.lexists(path):
        return {}
    try:
        stored = read_versioned(path)
        jobs = {str(job["folder"]): dict(job["values"]) for job in stored["jobs"]}
        label, command = stored["label"], stored["command"]
    except (DamagedFile, KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged or not ours. Move it away; the jobs stay.") from None
    # The label names the length too.
    is_another = label != sweep.label and not any(job.extends_its_run for job in sweep.jobs)
    if is_another and any(RunFolder(sweep.folder / name).has_results for name in jobs):
        raise UserError(f"{sweep.folder} holds another sweep:\n  {command}\n{way_out}")
    # The sweep's file may have gained or lost a key since.
    keys = sweep.jobs[0].values.keys()
    return {n: of for n, of in jobs.items() if of.keys() == keys and is_finished(sweep.folder / n)}
