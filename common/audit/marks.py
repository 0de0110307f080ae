"""The file of marks that the page exports, and the rates that follow from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from common.audit.sample import Case, Prediction
from common.console import warn
from common.errors import UserError
from common.formats import read_versioned
from common.statistics import share_interval

MARKS = ("sound", "unsound")
_USAGE = "Give the file that the page's Export button saves."


@dataclass(frozen=True)
class Rate:
    drawn: int
    marked: int
    unsound: int
    unfaithful: float | None
    unfaithful_interval: tuple[float, float] | None


@dataclass(frozen=True)
class ModelRates:
    overall: Rate
    benchmarks: dict[str, Rate]


def read_marks(path: Path, drawn: Collection[str], key: str = "task.marks") -> dict[str, str]:
    """By the id of the response, for those that were drawn."""
    if not path.is_file():
        raise UserError(f"{key}={path} is not a file. {_USAGE}")
    export = read_versioned(path)
    if not isinstance(export.get("marks"), list):
        raise UserError(f"{key}={path} has no list of `marks`. {_USAGE}")
    marks: dict[str, str] = {}
    for number, entry in enumerate(export["marks"], start=1):
        match entry:
            case {"id": str(response), "mark": str(mark)} if mark in MARKS:
                if marks.setdefault(response, mark) != mark:
                    raise UserError(f"{path} marks {response} both sound and unsound. Keep one.")
            case _:
                raise UserError(
                    f"{path}, mark {number} needs an `id`, and `sound` or `unsound` as its `mark`. "
                    f"It is {entry!r}."
                )
    kept = {response: mark for response, mark in marks.items() if response in drawn}
    origin = f"They were made on the page of: {export.get('drawn_with')}"
    if not marks:
        raise UserError(f"{path} holds no mark. Mark some responses, and export again.")
    if not kept:
        raise UserError(f"None of the marks in {path} is for a response drawn here. {origin}")
    if foreign := len(marks) - len(kept):
        warn(f"Marks in {path} for responses not drawn here are left out: {foreign}. {origin}")
    return kept


def rate_model(
    drawn: Mapping[str, Sequence[Case]], model: int, marks: Mapping[str, str]
) -> ModelRates:
    right = {
        benchmark: [case[model] for case in cases if case[model].correct]
        for benchmark, cases in drawn.items()
    }
    return ModelRates(
        _rate([prediction for of_one in right.values() for prediction in of_one], marks),
        {benchmark: _rate(of_one, marks) for benchmark, of_one in right.items()},
    )


def _rate(right: Sequence[Prediction], marks: Mapping[str, str]) -> Rate:
    given = [marks[prediction.id] for prediction in right if prediction.id in marks]
    if not given:
        return Rate(len(right), 0, 0, None, None)
    unsound = given.count("unsound")
    interval = share_interval(unsound, len(given))
    return Rate(len(right), len(given), unsound, unsound / len(given), interval)


def rate_table(rates: ModelRates) -> list[Sequence[str]]:
    """The header first."""
    named = [*rates.benchmarks.items(), *[("overall", rates.overall)] * (len(rates.benchmarks) > 1)]
    header = ("Benchmark", "Drawn", "Marked", "Unsound", "Unfaithful", "95% interval")
    return [header, *(_row(name, rate) for name, rate in named)]


def _row(name: str, rate: Rate) -> list[str]:
    counts = [name, *map(str, (rate.drawn, rate.marked, rate.unsound))]
    if rate.unfaithful_interval is None:
        return [*counts, "-", "-"]
    return [*counts, f"{rate.unfaithful:.1%}", "{:.1%} to {:.1%}".format(*rate.unfaithful_interval)]
