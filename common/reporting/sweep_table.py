"""One metric of a sweep: each setting over its seeds, and against its baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from common.errors import UserError
from common.reporting.sweep_jobs import Job, Setting, Sweep
from common.statistics import ALPHA, Estimate, estimate_difference, estimate_mean, holm

NOT_DISTINGUISHABLE = "not distinguishable"
# A user's reward term may have any name, so those of metrics.jsonl are not judged by their words.
LOGGED_DIRECTIONS = {"reward/accuracy": 1, "eval/accuracy": 1, "eval/unfaithful": -1}


@dataclass(frozen=True)
class Metric:
    name: str

    @property
    def direction(self) -> int:
        """1 where higher is better, -1 where lower is, and 0 where we cannot know."""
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
        return f"{self.name} (%)" if self.direction else self.name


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
        if row.difference is None or row.difference.count < 2:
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


def choose_metrics(sweep: Sweep, typed: str | None) -> list[Metric]:
    if typed is None:
        is_eval = "accuracy" in sweep.metrics and "accuracy_after" not in sweep.metrics
        accuracy = Metric("accuracy" if is_eval else "accuracy_after")
        return [accuracy, *(Metric(name) for name in sweep.metrics if name == "unfaithful_after")]
    if sweep.metrics and typed not in (*sweep.metrics, *sweep.logged):
        raise UserError(
            f"task.metric={typed} is not a number in any summary.json or metrics.jsonl of this "
            f"sweep. Use one of {list_metrics(sweep)}."
        )
    return [Metric(typed)]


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
    tested = {n: row.p for n, row in enumerate(rows) if row.p is not None}
    for n, holm_p in zip(tested, holm(list(tested.values())), strict=True):
        rows[n] = replace(rows[n], holm_p=holm_p)
    return Table(sweep, metric, rows)
