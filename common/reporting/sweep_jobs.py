"""Reads the jobs of a sweep, or of any folder of runs, with what each one measured."""

import json
import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeGuard

from pydantic import BaseModel, ValidationError

from common.config.keys import differences
from common.config.load import read_config
from common.config.schema import Config
from common.errors import UserError
from common.formats import DamagedFile, read_versioned
from common.reporting.answered import LOGS, SIDES, Answered, has_sides, read_answered
from common.reporting.run_logs import read_steps, step_zero
from common.reporting.sweep_lineage import unequal_histories
from common.reporting.sweep_seeds import other_differences
from common.tracking.run_folder import is_free_to_change

UNSET = "(default)"
MEASURE_CURVES = "eval/faithfulness/"
_OF_A_MEASURE = re.compile(f"{MEASURE_CURVES}([^/]+)(?:/questions)?")
Setting = tuple[str, ...]
"""A value for each of the sweep's keys."""


@dataclass(frozen=True)
class Job:
    folder: Path
    setting: Setting
    seed: str
    figures: Mapping[str, float]
    """The numbers in its summary, and the last value of each key of its metrics.jsonl."""
    problem: str | None
    """Why it has no figures."""
    history: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """Each key of its metrics.jsonl, by step."""
    measures: Mapping[str, bool] = field(default_factory=dict)
    """The measures of faithfulness that it took, and whether its model was trained on each."""
    model: str | None = None
    """That which it asked, if it is a finished job that trains nothing."""
    answers: Answered | None = None
    """Read only where there are no seeds, and questions must be paired instead."""


@dataclass(frozen=True)
class Sweep:
    name: str
    keys: tuple[str, ...]
    jobs: list[Job]
    command: str | None = None
    baseline: Mapping[str, str] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def settings(self) -> list[Setting]:
        return list(dict.fromkeys(job.setting for job in self.jobs))

    @property
    def seeds(self) -> list[str]:
        return sorted({job.seed for job in self.jobs}, key=in_order)

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for job in self.jobs for name in job.figures))

    @property
    def logged(self) -> list[str]:
        return list(dict.fromkeys(key for job in self.jobs for key in job.history))

    @property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(name for job in self.jobs for name in job.measures))

    def is_trained_on(self, setting: Setting, measure: str | None) -> bool:
        return any(job.measures.get(measure or "") for job in self.jobs if job.setting == setting)

    def label(self, setting: Setting) -> str:
        return " ".join(map("=".join, zip(self.keys, setting, strict=True))) or "all runs"


class _ListedJob(BaseModel):
    folder: str
    overrides: dict[str, str]


class _Listing(BaseModel):
    name: str | None
    command: str | None
    baseline: dict[str, str] | None
    jobs: list[_ListedJob]


def read_sweep(folder: Path) -> Sweep:
    sweep = _listed(folder) if (folder / "sweep.json").exists() else _found(folder)
    if not sweep.jobs:
        raise UserError(
            f"{folder} holds no run of task=train, task=eval or task=faithfulness. Give a run's "
            "folder, or the folder just above the runs."
            + "".join(f"\n{note}" for note in sweep.notes)
        )
    # A run counted twice would pass for a second seed, and narrow the interval.
    first: dict[tuple[Setting, str], Job] = {}
    for job in sweep.jobs:
        kept = first.setdefault((job.setting, job.seed), job)
        if kept.problem:
            first[job.setting, job.seed] = job
        elif kept.folder != job.folder:
            sweep.notes.append(
                f"{job.folder.name} is left out: it repeats {kept.folder.name}, seed and all."
            )
    sweep.jobs.clear()
    for job in first.values():
        try:
            job = _with_history(job, read_steps(job.folder))
        except (DamagedFile, OSError) as error:
            sweep.notes.append(f"The steps of {job.folder.name} are left out: {error}")
        sweep.jobs.append(job)
    _add_answers(sweep)
    sweep.notes.extend(_unlike_seeds(sweep))
    steps = {job.folder: job.figures["steps"] for job in sweep.jobs if "steps" in job.figures}
    sweep.notes.extend(unequal_histories(steps, sweep.keys))
    return sweep


def _unlike_seeds(sweep: Sweep) -> list[str]:
    found = {}
    for setting in sweep.settings:
        folders = [job.folder for job in sweep.jobs if job.setting == setting and not job.problem]
        found[sweep.label(setting)] = ", ".join(other_differences(folders))
    if len(found) > 1 and len(shared := set(found.values())) == 1:
        found = {"each setting": shared.pop()}
    return [
        f"The seeds of {label} are averaged, but also differ in: {names}."
        for label, names in found.items()
        if names
    ]


def _add_answers(sweep: Sweep) -> None:
    asking = {job.setting for job in sweep.jobs if job.model}
    if sum(job.setting in asking for job in sweep.jobs) > len(asking):
        return
    for n, job in enumerate(sweep.jobs):
        try:
            if job.model:
                sweep.jobs[n] = replace(job, answers=read_answered(_results_of(job.folder)))
        except (UserError, OSError) as error:
            sweep.notes.append(f"The questions of {job.folder.name} cannot be paired: {error}")


def _results_of(folder: Path) -> Path:
    """A job that measured a run before and after training stands for the trained model."""
    return folder / SIDES[1] if has_sides(folder) else folder


def as_number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def in_order(text: str) -> tuple[bool, float, str]:
    """A sort key that puts 2 before 10."""
    number = as_number(text)
    return number is None, number or 0.0, text


def _listed(folder: Path) -> Sweep:
    path = folder / "sweep.json"
    try:
        listing = _Listing.model_validate(read_versioned(path))
    except (DamagedFile, ValidationError) as error:
        raise UserError(
            f"{path} is damaged or not ours. Run the sweep again, or delete the file to compare "
            "the runs by their config.yaml."
        ) from error
    keys = tuple(dict.fromkeys(k for job in listing.jobs for k in job.overrides if k != "seed"))
    jobs = [
        _read_job(
            folder / job.folder,
            tuple(job.overrides.get(key, UNSET) for key in keys),
            job.overrides.get("seed", ""),
        )
        for job in listing.jobs
    ]
    name = listing.name or folder.resolve().name
    return Sweep(name, keys, jobs, listing.command, listing.baseline)


def _found(folder: Path) -> Sweep:
    configs: dict[Path, Config] = {}
    notes = []
    for path in sorted(folder.glob("*/config.yaml")):
        try:
            config = read_config(path)
        except DamagedFile:
            notes.append(f"{path.parent.name} is left out: its config.yaml cannot be read.")
            continue
        if config.task.name in ("train", *LOGS) and _holds_its_run(path.parent, config):
            configs[path.parent] = config
    measured = [path for path, config in configs.items() if config.task.name == "faithfulness"]
    if len(measured) < len(configs):
        for path in measured:
            notes.append(f"{path.name} is left out: task=faithfulness is compared with its like.")
            del configs[path]
    columns: dict[str, list[str]] = {}
    unnamed = []
    for key, values in _varying(list(configs.values())):
        # `algorithm=grpo` changes several keys at once, and one of them is enough for a name.
        before = {*zip(*columns.values(), strict=True)}
        if len({*zip(*columns.values(), values, strict=True)}) > len(before):
            columns[key] = values
        else:
            unnamed.append(key)
    if unnamed:
        notes.append(f"These keys also differ between the settings: {', '.join(unnamed)}.")
    jobs = [
        _read_job(path, tuple(values[n] for values in columns.values()), str(config.seed))
        for n, (path, config) in enumerate(configs.items())
    ]
    jobs.sort(key=lambda job: [in_order(value) for value in job.setting])
    return Sweep(folder.resolve().name, tuple(columns), jobs, notes=notes)


def _holds_its_run(folder: Path, config: Config) -> bool:
    """A copy of a config, kept in a folder of the user's, is no job that has yet to finish."""
    has_run = any((folder / name).is_file() for name in ("environment.json", "summary.json"))
    return has_run or Path(config.output_dir).name == folder.name


def _varying(configs: list[Config]) -> Iterator[tuple[str, list[str]]]:
    changes = [differences(configs[0], config) for config in configs]
    first = {key: was for change in changes for key, (was, _) in change.items()}
    # Those that users type come first: a group's name sets its keys, and alphas follow others.
    for key in sorted(
        first, key=lambda key: (not key.endswith(".name"), key.startswith("reward.alpha."))
    ):
        if not (key == "seed" or is_free_to_change(key) or key.startswith("reward.terms.")):
            yield (
                key,
                [_spell(change[key][1] if key in change else first[key]) for change in changes],
            )


def _spell(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spell, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _read_job(folder: Path, setting: Setting, seed: str) -> Job:
    if not (folder / "summary.json").exists():
        return Job(folder, setting, seed, {}, "not finished")
    try:
        summary = read_versioned(_results_of(folder) / "summary.json")
    except DamagedFile:
        return Job(folder, setting, seed, {}, "damaged summary.json")
    del summary["format_version"]
    figures, measures = dict(_figures(summary)), _measures(summary)
    has_asked = any((_results_of(folder) / log).is_file() for log in LOGS.values())
    model = str(summary.get("model", folder)) if has_asked else None
    return Job(folder, setting, seed, figures, None, measures=measures, model=model)


def _measures(summary: Mapping[str, Any]) -> dict[str, bool]:
    taken = {name: bool(one.get("trained_on")) for name, one in summary.get("measures", {}).items()}
    return taken | {n: True for n in summary.get("trained_measures", ()) if f"{n}_after" in summary}


def _figures(record: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from _figures(value, f"{prefix}{name}.")
        elif _is_figure(value):
            yield prefix + name, float(value)


def _with_history(job: Job, steps: Sequence[Mapping[str, Any]]) -> Job:
    history: dict[str, dict[int, float]] = {}
    keys = dict.fromkeys(key for line in steps for key in line)
    names = [found[1] for found in map(_OF_A_MEASURE.fullmatch, keys) if found]
    measures = {
        n: f"{MEASURE_CURVES}{n}/trained_on" in keys or job.measures.get(n, False) for n in names
    }
    first = {MEASURE_CURVES + name: job.figures.get(f"{name}_before") for name in names}
    for line in [step_zero(job.figures) | first, *steps] if steps else []:
        for key, value in line.items():
            of_key = history.setdefault(key, {})
            if _is_figure(value):
                of_key[line["step"]] = value
    # An unfinished job's last step is not the others', and a loss that ended as NaN has no value.
    last = {} if job.problem else {key: value for line in steps for key, value in line.items()}
    figures = {**dict(_figures(last)), **job.figures}
    return replace(job, figures=figures, history=history, measures={**measures, **job.measures})


def _is_figure(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max
