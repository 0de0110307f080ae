"""Reads metrics.jsonl and rollouts/, and nothing that a user has left beside them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from common.config.sections.measures import SAMPLED_FIGURES
from common.folders import by_step
from common.formats import DamagedFile, read_records
from common.tracking.run_folder import RunFolder

_OF_A_STEP = {"step": int}
_OF_A_ROLLOUT = {
    **dict.fromkeys(("question_id", "gold", "answer", "tokens", "cut_off"), object),
    "question": str,
    "options": list,
    "response": str,
    "terms": dict,
    "reward": int | float | None,
}


def read_steps(run: Path) -> list[dict[str, Any]]:
    file = RunFolder(run).metrics_file
    return list(_records(file, _OF_A_STEP)) if file.is_file() else []


def step_zero(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The validation before training, as the line that metrics.jsonl lacks."""
    names = "accuracy", "unfaithful", *SAMPLED_FIGURES
    before = {f"eval/{name}": summary.get(f"{name}_before") for name in names}
    return {"step": 0} | {key: value for key, value in before.items() if value is not None}


def rollout_files(run: Path) -> dict[int, Path]:
    """By step."""
    return {n: file for n, file in by_step(run / "rollouts", ".jsonl").items() if file.is_file()}


def read_rollouts(file: Path) -> Iterator[dict[str, Any]]:
    return _records(file, _OF_A_ROLLOUT)


def _records(file: Path, types: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(read_records(file), start=1):
        for key, kind in types.items():
            if not (isinstance(record, dict) and key in record and isinstance(record[key], kind)):
                raise DamagedFile(
                    f"{file}, line {number} is not as training wrote it: it has no sound `{key}`. "
                    "Mend or delete that line."
                )
        yield record
