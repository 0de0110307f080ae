"""Builds every question's prompt once, on all cores."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from PIL.Image import DecompressionBombWarning

from common.console import progress
from common.data.question import Question
from common.models.codec import UnusableQuestion
from common.parallel.world import World
from common.tracking.screened import Tried

Trial = Callable[[Question], int]
"""It returns the tokens in a question's prompt, or raises `UnusableQuestion`."""


def try_all(questions: Sequence[Question], trial: Trial, world: World) -> Tried:
    results = world.divide(questions, partial(_measure_all, trial=trial))
    return {question.id: result for question, result in zip(questions, results, strict=True)}


def _measure_all(questions: Sequence[Question], trial: Trial) -> list[int | str]:
    """On this worker's share of the cores. Pillow decodes and resizes without the GIL."""
    # A scheduler may have given the job only some of the machine's.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    with (
        warnings.catch_warnings(action="ignore", category=DecompressionBombWarning),
        progress("trying questions", len(questions), transient=True) as bar,
        ThreadPoolExecutor(max(1, (cores or 1) // workers)) as pool,
    ):
        # The first goes alone, since a tokenizer changes its own settings in its first call.
        results = [_measure(question, trial) for question in questions[:1]]
        try:
            for result in pool.map(partial(_measure, trial=trial), questions[1:]):
                results.append(result)
                bar.update()
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def _measure(question: Question, trial: Trial) -> int | str:
    try:
        return trial(question)
    except UnusableQuestion as fault:
        return str(fault)
