"""What a run's validation asks and measures. It is settled before a model loads."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from common.assembly.faithfulness import build_battery
from common.config.schema import Config
from common.config.sections.dataset import MIXES
from common.config.sections.measures import JUDGED, trained_measures
from common.console import warn
from common.data.datasets import Dataset
from common.data.overlap import find_overlap
from common.data.question import Question
from common.evaluation.columns import check_columns
from common.evaluation.study import Record
from common.faithfulness.battery import Battery, reading_record
from common.faithfulness.measure import Reading
from common.faithfulness.measures.soundness import Soundness
from common.lab.sampled import SampledCheck
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.parallel.watchdog import watched
from common.parallel.world import World
from common.sampling.sampler import Engine
from common.seeding import derive_seed
from common.serving.failures import ServerFailure
from common.training.breakdown import Slice, column_slices
from common.training.measuring import Measuring, spread_over_sets
from common.training.validation import Validator

NO_JUDGE = Reading(None, "The judge's server failed.")


def check_validation(config: Config, dataset: Dataset) -> None:
    """Refuses a user's class that cannot be built, and a column that cannot be grouped by."""
    _battery(config)
    check_columns("train.eval_by", config.train.eval_by, dataset.validation + dataset.further)
    list(_slices(config, dataset))


def warn_of_overlap(dataset: Dataset) -> None:
    for name, questions in dataset.sets.items():
        if repeats := list(find_overlap(dataset.train, questions)):
            warn(
                f"{len(repeats)} of the {len(questions)} questions of the validation set {name} "
                f"are also trained on, such as {repeats[0][0].id}, so its figures flatter the "
                "model. task=check lists them."
            )


def measures_paid_for(config: Config) -> list[str]:
    return [] if config.algorithm.supervised else sorted(trained_measures(config.reward))


def build_validator(
    config: Config, dataset: Dataset, codec: Codec, engine: Engine, world: World, folder: Path
) -> Validator:
    return Validator(
        _asked(config, dataset.validation),
        codec,
        engine,
        config.rollout.max_new_tokens,
        world,
        config.train.check_reasoning,
        _asked(config, dataset.further),
        list(_slices(config, dataset)),
        _measuring(config, dataset.validation + dataset.further, folder),
        _sampled_check(config),
    )


def _sampled_check(config: Config) -> SampledCheck | None:
    if not (config.train.check_reasoning and config.train.check_samples):
        return None
    decoding = Decoding(config.rollout.max_new_tokens, temperature=config.rollout.temperature)
    return SampledCheck(config.train.check_samples, decoding, derive_seed(config.seed, "check"))


def _asked(config: Config, questions: Sequence[Question]) -> list[Question]:
    left_out = set(config.dataset.leave_out)
    return [question for question in questions if question.id not in left_out]


def _slices(config: Config, dataset: Dataset) -> Iterator[Slice]:
    own, columns = _asked(config, dataset.validation), config.train.eval_by
    for name in config.dataset.paths if config.dataset.name in MIXES else ():
        if ids := [question.id for question in own if question.source == name]:
            yield Slice(ids, name)
    yield from column_slices(None, own, columns)
    for set_name, questions in dataset.sets.items():
        if asked := _asked(config, questions):
            yield Slice([question.id for question in asked], set_name)
            yield from column_slices(set_name, asked, columns)


def _battery(config: Config) -> Battery | None:
    if not (config.train.measures and config.train.eval_every):
        return None
    return build_battery(config, "train.measures", config.train.measures)


def _measuring(config: Config, questions: Sequence[Question], folder: Path) -> Measuring | None:
    if not (battery := _battery(config)):
        return None
    # A question that is left out later changes neither the others nor the images that they borrow.
    chosen = _asked(config, spread_over_sets(questions, config.train.measure_questions))
    review = partial(_review, Soundness(config.task.judge, folder, config.model.max_pixels), chosen)
    return Measuring(
        battery.among(questions),
        chosen,
        measures_paid_for(config),
        review if JUDGED in battery.listed else None,
    )


def _review(
    soundness: Soundness, questions: Sequence[Question], records: Sequence[Record]
) -> list[Record]:
    try:
        # Ctrl-C waits for the step's end, which a slow server could put off for hours.
        with watched("The judge", f" at {soundness.judge.url}", lambda _: " with all its verdicts"):
            readings = soundness.review(questions, records)
    except ServerFailure as failure:
        warn(f"This validation has no {JUDGED}, and the run goes on. {failure}")
        readings = [NO_JUDGE] * len(records)
    return [
        record | {"measures": record["measures"] | {JUDGED: reading_record(reading)}}
        for record, reading in zip(records, readings, strict=True)
    ]
