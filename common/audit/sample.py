"""The right answers of one or two evaluations, and the random draw among them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from common.config.load import read_config
from common.config.schema import Config
from common.errors import UserError
from common.formats import DamagedFile, read_records, read_versioned
from common.seeding import derive_seed


@dataclass(frozen=True)
class Prediction:
    """A line of predictions.jsonl."""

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
class Evaluation:
    label: str
    folder: Path
    config: Config
    predictions: dict[tuple[object, ...], Prediction]
    """By what was asked."""


Case = tuple[Prediction, ...]
"""Each model's response to one question."""

_PREDICTION = TypeAdapter(Prediction)


def read_evaluations(folders: Sequence[Path]) -> list[Evaluation]:
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise UserError(f"input names {folders[0]} twice. Give one folder, or two different ones.")
    evaluations = [_read_evaluation(folder) for folder in folders]
    if len({evaluation.label for evaluation in evaluations}) < len(evaluations):
        return [replace(evaluation, label=str(evaluation.folder)) for evaluation in evaluations]
    return evaluations


def _read_evaluation(folder: Path) -> Evaluation:
    log = folder / "predictions.jsonl"
    for file in (log, folder / "config.yaml"):
        if not file.is_file():
            raise UserError(f"{folder} has no {file.name}. Give the output_dir of a task=eval.")
    read_versioned(folder / "environment.json")
    config = read_config(folder / "config.yaml")
    predictions = {}
    for number, record in enumerate(read_records(log), start=1):
        try:
            prediction = _PREDICTION.validate_python(record)
        except ValidationError as error:
            first = error.errors()[0]
            raise DamagedFile(
                f"{log}, line {number} is not as task=eval wrote it: "
                f"{'.'.join(map(str, first['loc']))}: {first['msg']}. Mend or delete that line."
            ) from None
        if prediction.rotation == 0:
            predictions[prediction.asked] = prediction
    return Evaluation(config.model.name, folder, config, predictions)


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
