"""What a reader must know before believing a table."""

from collections.abc import Iterator, Sequence

from common.reporting.sweep_jobs import Sweep
from common.reporting.sweep_table import Row, Table, list_metrics
from common.statistics import ALPHA, Estimate

ENOUGH_SEEDS = 5
MOST_NAMED = 6


def describe_table(table: Table) -> str:
    sentences = [describe_baseline(table)]
    if table.metric.name in table.sweep.logged:
        sentences.append("A job's value is that of the last step that logged it.")
    for key, verb in ("validation_questions", "validated"), ("questions", "evaluated"):
        if sizes := _sizes(table.sweep, key):
            count = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
            sentences.append(f"Each job was {verb} on {count} question{'s' * (max(sizes) > 1)}.")
    return " ".join(sentences)


def why_no_interval(estimate: Estimate | None) -> str:
    """Empty where there is an interval, or nothing that could have one."""
    if estimate is None or estimate.interval:
        return ""
    return "one seed" if estimate.count == 1 else "seeds agree"


def describe_baseline(table: Table) -> str:
    sweep, baselines = table.sweep, table.baselines
    if len(table.rows) == 1:
        return "There is one setting, and so nothing to compare."
    pairing = "question by question" if table.by_question else "seed by seed"
    if len(baselines) == 1:
        return f"Each setting is compared with {sweep.label(baselines[0])}, {pairing}."
    by_key = dict(zip(sweep.keys, map(set, zip(*baselines, strict=True)), strict=True))
    fixed = " ".join(f"{key}={min(values)}" for key, values in by_key.items() if len(values) == 1)
    rest = " and ".join(key for key, values in by_key.items() if len(values) > 1)
    return f"Each setting is compared with {fixed} at the same {rest}, {pairing}."


def cautions(table: Table) -> list[str]:
    pairing = _shared_questions(table) if table.by_question else _few_seeds(table)
    return [*_trained(table), *_gaps(table), *pairing, *_many_comparisons(table), *_oddities(table)]


def notes_on_all(tables: Sequence[Table]) -> Iterator[str]:
    """What is said once, of the tables that a sweep gets when no metric is named."""
    sweep, shown = tables[0].sweep, [table.metric.measure for table in tables]
    if family := [table.metric.short_name for table in tables if table.tested_elsewhere]:
        yield f"Holm's correction covers these tables together: {', '.join(family)}."
    if "necessity" in shown:
        yield (
            "Necessity pulls against consistency, since a response that decides at once is "
            "perfectly consistent. An easy question scores low on it however honest the reasoning."
        )
    is_finished = any(job.measures and not job.problem for job in sweep.jobs)
    if is_finished and (absent := [name for name in sweep.measures if name not in shown]):
        yield f"No table for {', '.join(absent)}, which applied to no question of any job."


def _trained(table: Table) -> Iterator[str]:
    if trained := [table.sweep.label(r.setting) for r in table.rows if table.is_trained_on(r)]:
        yield (
            f"Trained on {table.metric.measure}: {_some(trained)}. It cannot judge them, so "
            "compare them by the other measures."
        )


def _shared_questions(table: Table) -> Iterator[str]:
    yield from dict.fromkeys(remark for row in table.rows for remark in row.remarks)


def _gaps(table: Table) -> Iterator[str]:
    sweep = table.sweep
    if sweep.metrics and table.metric.name not in (*sweep.metrics, *sweep.logged):
        yield (
            f"No job has a value for {table.metric.name}, which takes train.eval_every above 0 and "
            f"validation questions. task.metric can be {list_metrics(sweep)}."
        )
    elif count := sum(len(row.missing) for row in table.rows):
        missing = [gap for row in table.rows for gap in _name_gaps(table, row)]
        yield (
            f"Missing, {count} of {len(sweep.jobs)} jobs: {_some(missing)}. If a job failed "
            "because its training went wrong, the mean of the others flatters its setting."
        )
    if any(row.mean and row.difference and _is_unbalanced(table, row) for row in table.rows):
        yield "A difference uses only the seeds that both sides have, while a mean uses all."


def _name_gaps(table: Table, row: Row) -> Iterator[str]:
    for reason in dict.fromkeys(row.missing.values()):
        seeds = ",".join(seed for seed, why in row.missing.items() if why == reason)
        yield f"{table.sweep.label(row.setting)}{seeds and f' seed={seeds}'} ({reason})"


def _is_unbalanced(table: Table, row: Row) -> bool:
    return any(
        o.setting == row.baseline and o.values.keys() != row.values.keys() for o in table.rows
    )


def _few_seeds(table: Table) -> Iterator[str]:
    if _with_verdict(table, "too few seeds") or any(len(row.values) == 1 for row in table.rows):
        yield (
            "Too few seeds: an interval takes two, and a difference takes two that both sides "
            "share. One seed cannot tell a difference from luck."
        )
    counts = [row.difference.count for row in table.rows if row.difference and row.p is not None]
    if counts and min(counts) < ENOUGH_SEEDS:
        yield (
            f"Few seeds: with {min(counts)} pairs, only a large difference shows, and one odd run "
            'can change a verdict. "Not distinguishable" does not mean equal: the interval says '
            f"how much could be hidden. Run {ENOUGH_SEEDS} seeds or more before you rely on this."
        )


def _many_comparisons(table: Table) -> Iterator[str]:
    tested = sum(row.p is not None for row in table.rows) + table.tested_elsewhere
    if tested < 2 or (table.tested_elsewhere and not any(row.is_weak for row in table.rows)):
        return
    where = " in this table and others" * bool(table.tested_elsewhere)
    risk = (
        f"Many comparisons: among {tested}{where}, chance alone flags at least one in up to "
        f"{1 - (1 - ALPHA) ** tested:.0%} of sweeps."
    )
    if any(row.is_weak for row in table.rows):
        yield f"{risk} Those marked (weak) do not survive Holm's correction."
    elif any(row.sign for row in table.rows):
        yield f"{risk} What is flagged here survives Holm's correction."
    else:
        yield f"{risk} None is flagged here."


def _oddities(table: Table) -> Iterator[str]:
    if agreed := [
        table.sweep.label(row.setting)
        for row in table.rows
        if row.mean and row.mean.count > 1 and not row.mean.interval
    ]:
        yield (
            f"No interval: every seed gave the same value for {_some(agreed)}, and an interval is "
            "estimated from their spread. The uncertainty is unknown, not 0."
        )
    if level := _with_verdict(table, "no spread"):
        yield (
            f"No spread: the difference is the same on every seed for {_some(level)}, so its "
            "uncertainty is unknown. Add seeds or validation questions."
        )
    if equal := [
        table.sweep.label(row.setting)
        for row in table.rows
        if row.difference and row.difference.count > 1 and row.p is None and not row.difference.mean
    ]:
        yield (
            f"Equal to the baseline on every seed: {_some(equal)}. The key may have no effect "
            "here, or the metric may be at its floor or ceiling."
        )
    if any(len(_sizes(table.sweep, key)) > 1 for key in ("validation_questions", "questions")):
        yield "The jobs were measured on different numbers of questions, so not on the same ones."


def _sizes(sweep: Sweep, key: str) -> set[int]:
    return {round(job.figures.get(key, 0)) for job in sweep.jobs} - {0}


def _with_verdict(table: Table, verdict: str) -> list[str]:
    return [table.sweep.label(row.setting) for row in table.rows if table.verdict(row) == verdict]


def _some(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return "; ".join(names[:MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
