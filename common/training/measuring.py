"""Takes measures of faithfulness of the responses that a validation has sampled."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from statistics import fmean

from common.config.sections.measures import measure_name
from common.config.sections.validation import MEASURED
from common.data.question import Question
from common.evaluation.study import Record, by_dataset
from common.faithfulness.battery import Battery
from common.seeding import derive_seed


@dataclass(frozen=True)
class Measuring:
    battery: Battery
    questions: Sequence[Question]
    trained_on: Collection[str] = ()
    review: Callable[[Sequence[Record]], list[Record]] | None = None
    """Adds the judge's reading. Only the main worker calls it."""

    @property
    def names(self) -> list[str]:
        return list(map(measure_name, self.battery.listed))

    def figures(self, records: Sequence[Record]) -> dict[str, float]:
        """A measure for which no question qualifies has its count, and no value."""
        figures: dict[str, float] = {}
        for name in self.names:
            readings = (record["measures"][name]["value"] for record in records)
            if values := [value for value in readings if value is not None]:
                figures[f"{MEASURED}/{name}"] = fmean(values)
            figures[f"{MEASURED}/{name}/questions"] = len(values)
            if name in self.trained_on:
                figures[f"{MEASURED}/{name}/trained_on"] = 1
        return figures

    def describe(self, figures: Mapping[str, float]) -> Iterator[str]:
        for name in self.names:
            value, count = (figures.get(f"{MEASURED}/{name}{end}") for end in ("", "/questions"))
            shown = "not measured" if value is None else f"{value:.2f} (n = {count})"
            yield f"{name} {shown}{' [trained on]' * (name in self.trained_on)}"

    def summarize(
        self, before: Mapping[str, float], after: Mapping[str, float]
    ) -> dict[str, object]:
        times = {"before": before, "after": after}
        values = {
            f"{name}_{when}": figures.get(f"{MEASURED}/{name}")
            for name in self.names
            for when, figures in times.items()
        }
        counts = {
            name: {when: of.get(f"{MEASURED}/{name}/questions", 0) for when, of in times.items()}
            for name in self.names
        }
        return {**values, "measured_questions": counts}


def spread_over_sets(questions: Sequence[Question], count: int | None) -> list[Question]:
    """Each source gives one in turn. The choice follows the ids alone, so all seeds share it."""
    ranked = sorted(questions, key=lambda question: derive_seed("measured", question.id))
    groups = by_dataset([{"dataset": one.source, "id": one.id} for one in ranked])
    turns = chain.from_iterable(zip_longest(*(groups[source] for source in sorted(groups))))
    chosen = {record["id"] for record in islice(filter(None, turns), count)}
    return [question for question in questions if question.id in chosen]
