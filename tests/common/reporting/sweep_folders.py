"""Folders as a sweep leaves them, with figures that a test chooses."""

import csv

from common.formats import write_versioned
from common.reporting.sweep_baseline import pair_settings
from common.reporting.sweep_jobs import read_sweep
from common.reporting.sweep_table import build_table, choose_metrics

# Student's sleep data (Cushny and Peebles), for which R's t.test is in every textbook.
SLEEP = (
    [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
    [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
)
UNFINISHED = object()


def write_sweep(folder, results, keys=("reward",), baseline=None, **listing):
    """`results` has, for each setting, an accuracy or a whole summary for each seed."""
    jobs = []
    for setting, by_seed in results.items():
        values = setting if isinstance(setting, tuple) else (setting,)
        for seed, result in enumerate(by_seed):
            name = f"job{len(jobs)}"
            overrides = dict(zip(keys, values, strict=True)) | {"seed": str(seed)}
            jobs.append({"folder": name, "overrides": overrides})
            if result is not UNFINISHED:
                (folder / name).mkdir(parents=True)
                summary = result if isinstance(result, dict) else {"accuracy_after": result}
                write_versioned(folder / name / "summary.json", summary)
    record = {"name": None, "command": "faithful-rl -m", "baseline": baseline, "jobs": jobs}
    write_versioned(folder / "sweep.json", record | listing)
    return folder


def table_of(folder, metric=None, baseline=None):
    sweep = read_sweep(folder)
    return build_table(sweep, choose_metrics(sweep, metric)[0], pair_settings(sweep, baseline))


def verdicts(table):
    return [table.verdict(row) for row in table.rows]


def read_csv(folder):
    with (folder / "report.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
