"""The right answers of one or two evaluations, and the random draw among them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from common.config.load import read_config
from common.config.schema import Config
from common.config.sections.measures import JUDGED
from common.errors import UserError
from common.formats import DamagedFile, read_records, read_versioned
from common.seeding import derive_seed


@dataclass(frozen=True)
class Prediction:
    """A line of predictions.jsonl or of measures.jsonl."""

    dataset: str
    question_id: str
    question: str
    options: tuple[str, ...]
    gold: str
    rotation: int
    response: str
    answer: str | None
    cut_off: bool
    correct: bool

    @property
    def asked(self) -> tuple[object, ...]:
        return self.dataset, self.question_id, self.question, self.options, self.gold

    @property
    def id(self) -> str:
        """Marks are kept under this, so a mark can never land on another text."""
        return hashlib.sha256(json.dumps([*self.asked, self.response]).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Judged:
    """The reading of `soundness` for one response."""

    value: Literal[0, 1] | None
    tallies: dict[str, bool] = field(default_factory=dict)
    evidence: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    label: str
    folder: Path
    config: Config
    predictions: dict[tuple[object, ...], Prediction]
    """By what was asked."""
    judged: dict[str, Judged] = field(default_factory=dict)
    """By the id of the response, where task=faithfulness had a judge."""


Case = tuple[Prediction, ...]
"""Each model's response to one question."""


@dataclass(frozen=True)
class _Line(Prediction):
    """With what only some lines have."""

    rotation: int = field(default=0, kw_only=True)
    sample: int = 0
    measures: dict[str, object] = field(default_factory=dict)


_PREDICTION, _LINE, _JUDGED = TypeAdapter(Prediction), TypeAdapter(_Line), TypeAdapter(Judged)
_LOGS = {"predictions.jsonl": "eval", "measures.jsonl": "faithfulness"}
_USAGE = "Give the output_dir of a task=eval or of a task=faithfulness."


def read_evaluations(folders: Sequence[Path]) -> list[Evaluation]:
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise UserError(f"input names {folders[0]} twice. Give one folder, or two different ones.")
    parts = [part for folder in folders for part in _models_in(folder)]
    if len(folders) > 1 and len(parts) > len(folders):
        raise UserError(
            f"input leads to {len(parts)} models, and an audit takes two at most. "
            f"Choose among {', '.join(map(str, parts))}."
        )
    evaluations = [_read_evaluation(folder) for folder in parts]
    if len({evaluation.label for evaluation in evaluations}) < len(evaluations):
        return [replace(evaluation, label=str(evaluation.folder)) for evaluation in evaluations]
    return evaluations


def _models_in(folder: Path) -> list[Path]:
    """task=faithfulness keeps the two ends of a training run in a folder each."""
    ends = [folder / "before", folder / "after"]
    return ends if not _log_in(folder) and all(map(_log_in, ends)) else [folder]


def _log_in(folder: Path) -> Path | None:
    return next((folder / name for name in _LOGS if (folder / name).is_file()), None)


def _read_evaluation(folder: Path) -> Evaluation:
    if not (log := _log_in(folder)):
        raise UserError(f"{folder} has no {' and no '.join(_LOGS)}. {_USAGE}")
    if not (folder / "config.yaml").is_file():
        raise UserError(f"{folder} has no config.yaml. {_USAGE}")
    read_versioned(folder / "environment.json")
    config = read_config(folder / "config.yaml")
    predictions, judged = {}, {}
    for number, record in enumerate(read_records(log), start=1):
        try:
            line = _LINE.validate_python(record)
            reading = line.measures.get(JUDGED)
            verdict = None if reading is None else _JUDGED.validate_python(reading)
        except ValidationError as error:
            first = error.errors()[0]
            raise DamagedFile(
                f"{log}, line {number} is not as task={_LOGS[log.name]} wrote it: "
                f"{'.'.join(map(str, first['loc']))}: {first['msg']}. Mend or delete that line."
            ) from None
        if line.rotation == line.sample == 0:
            predictions[line.asked] = prediction = _PREDICTION.validate_python(vars(line))
            if verdict:
                judged[prediction.id] = verdict
    server = config.task.server
    label = server.model if server.url and server.model else config.model.name
    return Evaluation(label, folder, config, predictions, judged)


def shared_cases(evaluations: Sequence[Evaluation]) -> list[Case]:
    return [
        tuple(evaluation.predictions[asked] for evaluation in evaluations)
        for asked in evaluations[0].predictions
        if all(asked in evaluation.predictions for evaluation in evaluations)
    ]


def draw_cases(cases: Sequence[Case], count: int, seed: int) -> dict[str, list[Case]]:
    """By benchmark, questions that some model got right, in random order.

    Each model's right answers among them are a uniform sample of its own, and so are those of any
    first part. Demanding that both be right would hide the lucky guesses, which seldom coincide.
    """
    drawn: dict[str, list[Case]] = {case[0].dataset: [] for case in cases}
    for case in sorted(
        cases, key=lambda case: derive_seed(seed, "audit", case[0].dataset, case[0].question_id)
    ):
        of_benchmark = drawn[case[0].dataset]
        if len(of_benchmark) < count and any(prediction.correct for prediction in case):
            of_benchmark.append(case)
    return drawn


def shuffle_sides(drawn: Mapping[str, Sequence[Case]], seed: int) -> dict[str, list[Case]]:
    """The order follows from the seed and the texts, and so is the same whoever wrote which."""

    def place(prediction: Prediction) -> int:
        return derive_seed(seed, "side", prediction.id)

    return {
        benchmark: [tuple(sorted(case, key=place)) for case in cases]
        for benchmark, cases in drawn.items()
    }
