"""One metric of a sweep: each setting over its seeds, and against its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from common.errors import UserError
from common.reporting.answered import Answered
from common.reporting.sweep_jobs import MEASURE_CURVES, Job, Setting, Sweep
from common.reporting.sweep_questions import QuestionFigure
from common.statistics import ALPHA, Estimate, estimate_difference, estimate_mean, holm

NOT_DISTINGUISHABLE = "not distinguishable"
TRAINED_ON = "trained on"
# A user's reward term may have any name, so those of metrics.jsonl are not judged by their words.
LOGGED_DIRECTIONS = {
    **dict.fromkeys(("reward/accuracy", "eval/accuracy", "eval/sampled_accuracy"), 1),
    **dict.fromkeys(("eval/unfaithful", "eval/sampled_unfaithful"), -1),
}
CHECKED = ("unfaithful_after", "sampled_unfaithful_after")


@dataclass(frozen=True)
class Metric:
    name: str
    measure: str | None = None
    """The measure of faithfulness whose value it is."""

    @property
    def direction(self) -> int:
        """1 where higher is better, -1 where lower is, and 0 where we cannot know."""
        if self.measure or (self.name.startswith("eval/") and self.name.endswith("/accuracy")):
            return 1
        last = self.name.rpartition(".")[2]
        if "/" in last:
            return LOGGED_DIRECTIONS.get(self.name, 0)
        words = last.split("_")
        return ("accuracy" in words) - ("unfaithful" in words)

    @property
    def scale(self) -> int:
        """The metrics with a direction are shares, which people read as percentages."""
        return 100 if self.direction else 1

    @property
    def title(self) -> str:
        return f"{self.short_name} (%)" if self.direction else self.name

    @property
    def short_name(self) -> str:
        is_long = self.name in (f"measures.{self.measure}.value", f"{MEASURE_CURVES}{self.measure}")
        return str(self.measure) if is_long else self.name


@dataclass(frozen=True)
class Row:
    setting: Setting
    jobs: Mapping[str, Job]
    values: Mapping[str, float]
    """By seed, as the jobs are."""
    mean: Estimate | None
    baseline: Setting | None
    difference: Estimate | None
    holm_p: float | None = None
    remarks: Sequence[str] = ()

    @property
    def is_baseline(self) -> bool:
        return self.baseline == self.setting

    @property
    def missing(self) -> dict[str, str]:
        """The reason, for each seed that should have a value and has none."""
        absent = {seed: job for seed, job in self.jobs.items() if seed not in self.values}
        return {seed: job.problem or "no value" for seed, job in absent.items()}

    @property
    def p(self) -> float | None:
        return self.difference.p if self.difference else None

    @property
    def sign(self) -> int:
        """Of a difference whose interval leaves out 0; otherwise 0."""
        if self.difference is None or self.p is None or self.p >= ALPHA:
            return 0
        return 1 if self.difference.mean > 0 else -1

    @property
    def is_weak(self) -> bool:
        return bool(self.sign) and self.holm_p is not None and self.holm_p >= ALPHA


@dataclass(frozen=True)
class Table:
    sweep: Sweep
    metric: Metric
    rows: list[Row]
    by_question: bool = False
    """Each setting is one evaluation, so its intervals are over questions and not seeds."""
    tested_elsewhere: int = 0
    """The comparisons in other tables that Holm's correction covers too."""

    @property
    def baselines(self) -> list[Setting]:
        return [row.setting for row in self.rows if row.is_baseline]

    def verdict(self, row: Row) -> str:
        if row.mean is None:
            return "missing"
        if row.is_baseline:
            return "baseline"
        if row.baseline is None:
            return "no baseline"
        if self.by_question and row.difference is None:
            return "no shared questions"
        if row.difference is None or (row.difference.count < 2 and not self.by_question):
            return "too few seeds"
        if row.p is None and row.difference.mean != 0:
            return "no spread"
        if not row.sign:
            return NOT_DISTINGUISHABLE
        if self.metric.direction:
            word = "better" if row.sign == self.metric.direction else "worse"
        else:
            word = "higher" if row.sign > 0 else "lower"
        return f"{word} (weak)" if row.is_weak else word

    def is_trained_on(self, row: Row) -> bool:
        return self.sweep.is_trained_on(row.setting, self.metric.measure)

    def marked_verdict(self, row: Row) -> str:
        return self.verdict(row) + f", {TRAINED_ON}" * self.is_trained_on(row)


def metric_named(sweep: Sweep, name: str) -> Metric:
    for measure in sweep.measures:
        in_training = name in (f"{measure}_before", f"{measure}_after", MEASURE_CURVES + measure)
        if in_training or f".{name}".endswith(f".measures.{measure}.value"):
            return Metric(name, measure)
    return Metric(name)


def measure_metrics(sweep: Sweep) -> list[Metric]:
    """Of the measures for which some job has a final value."""
    names = (name for one in sweep.measures for name in (f"{one}_after", f"measures.{one}.value"))
    return [metric_named(sweep, name) for name in names if name in sweep.metrics]


def choose_metrics(sweep: Sweep, typed: str | None) -> list[Metric]:
    if typed is None:
        # A folder may hold training runs and evaluations, and then each kind gets its table.
        accuracies = [name for name in ("accuracy_after", "accuracy") if name in sweep.metrics]
        checked = [name for name in CHECKED if name in sweep.metrics]
        usual = [*(accuracies or ["accuracy_after"]), *checked]
        return [*map(Metric, usual), *measure_metrics(sweep)]
    if sweep.metrics and typed not in (*sweep.metrics, *sweep.logged):
        raise UserError(
            f"task.metric={typed} is not a number in any summary.json or metrics.jsonl of this "
            f"sweep. Use one of {list_metrics(sweep)}."
        )
    return [metric_named(sweep, typed)]


def list_metrics(sweep: Sweep) -> str:
    logged = sweep.logged
    summarised = ", ".join(name for name in sweep.metrics if name not in logged)
    return f"{summarised}; or, from metrics.jsonl, {', '.join(logged)}" if logged else summarised


def build_table(sweep: Sweep, metric: Metric, baselines: Mapping[Setting, Setting]) -> Table:
    jobs: dict[Setting, dict[str, Job]] = {setting: {} for setting in sweep.settings}
    values: dict[Setting, dict[str, float]] = {setting: {} for setting in sweep.settings}
    for job in sweep.jobs:
        jobs[job.setting][job.seed] = job
        if metric.name in job.figures:
            values[job.setting][job.seed] = job.figures[metric.name]
    rows = []
    for setting, own in values.items():
        baseline = baselines.get(setting)
        other = {} if baseline is None or baseline == setting else values[baseline]
        shared = [seed for seed in own if seed in other]
        difference = estimate_difference([own[s] for s in shared], [other[s] for s in shared])
        mean = estimate_mean(list(own.values()))
        rows.append(Row(setting, jobs[setting], own, mean, baseline, difference))
    having = [job for job in sweep.jobs if metric.name in job.figures]
    figure = QuestionFigure.named(metric.name)
    if not (figure and having and all(job.answers for job in having)):
        return _corrected([Table(sweep, metric, rows)])[0]
    answers = {job.setting: job.answers for job in having if job.answers}
    rows = [_by_question(row, figure, answers) for row in rows]
    return _corrected([Table(sweep, metric, rows, by_question=True)])[0]


def correct_together(tables: Sequence[Table]) -> list[Table]:
    """Several measures ask one question several times, so they are one family."""
    joined = [n for n, table in enumerate(tables) if table.metric.measure or table.by_question]
    family = dict(zip(joined, _corrected([tables[n] for n in joined]), strict=True))
    return [family.get(n, table) for n, table in enumerate(tables)]


def _by_question(row: Row, figure: QuestionFigure, answers: Mapping[Setting, Answered]) -> Row:
    if row.mean is None:
        return row
    own = answers[row.setting]
    row = replace(row, mean=replace(row.mean, interval=figure.interval(own)), difference=None)
    if row.baseline is None or row.baseline not in answers:
        return replace(row, baseline=None)
    if row.is_baseline:
        return row
    found, remarks = figure.compare(answers[row.baseline], own)
    if found and found.difference is not None:
        estimate = Estimate(found.difference, found.pairs, found.interval, found.p)
        row = replace(row, difference=estimate)
    return replace(row, remarks=remarks)


def _corrected(family: Sequence[Table]) -> list[Table]:
    tested = [row.p for table in family for row in table.rows if row.p is not None]
    adjusted = iter(holm(tested))
    return [
        replace(
            table,
            rows=[r if r.p is None else replace(r, holm_p=next(adjusted)) for r in table.rows],
            tested_elsewhere=len(tested) - sum(row.p is not None for row in table.rows),
        )
        for table in family
    ]
