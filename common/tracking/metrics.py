"""The figures and records of a step."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from statistics import fmean

from common.data.question import Question
from common.files import as_json
from common.rewards.custom import TrainerState
from common.rewards.total import Verdict
from common.sampling.rollout import Group

PEAK_MEMORY = "memory/peak_gb"
# Such a cell is mostly an embedded file, and would be written again for each response.
MAX_CELL_LENGTH = 20_000


class Stopwatch:
    """Kernels run behind the host, so each reading waits for those that have been launched."""

    def __init__(self) -> None:
        # Late, since it imports torch, which `task=score` does without.
        from common.memory import usage

        self._usage = usage
        usage.wait_for_gpu()
        self._started = time.perf_counter()
        self._phases: dict[str, float] = defaultdict(float)
        self._peak_bytes = 0

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started, peak = time.perf_counter(), self._usage.Peak()
        yield
        self._usage.wait_for_gpu()
        self._peak_bytes = max(self._peak_bytes, peak.read())
        self._phases[f"time/{name}"] += time.perf_counter() - started

    def metrics(self, tokens: int | None = None) -> dict[str, float]:
        """`tokens` are those of the step's responses, on all workers."""
        seconds = time.perf_counter() - self._started
        speed = {} if tokens is None else {"tokens_per_second": tokens / seconds}
        return {"time/step": seconds, **self._phases, **speed, PEAK_MEMORY: self._peak_bytes / 1e9}


def reward_metrics(verdicts: Sequence[Verdict]) -> dict[str, float]:
    """Means over the responses. A term's is unweighted, and over those to which it applies."""
    values = defaultdict(list)
    for verdict in verdicts:
        values["reward/total"].append(verdict.reward)
        for name, alpha in verdict.ramped.items():
            values[f"alpha/{name}"] = [alpha]
        for name, judgement in verdict.judgements.items():
            if judgement.value is not None:
                values[f"reward/{name}"].append(judgement.value)
            for key, value in judgement.metrics.items():
                values[key].append(value)
    return {key: fmean(of_key) for key, of_key in values.items()}


def rollout_metrics(
    groups: Sequence[Group], verdicts: Sequence[Sequence[Verdict]]
) -> dict[str, float]:
    responses = [response for group in groups for response in group.responses]
    lettered = [r.answer for group in groups if group.question.options for r in group.responses]
    letters = Counter(filter(None, lettered))
    return reward_metrics([verdict for of_group in verdicts for verdict in of_group]) | {
        "response/tokens": fmean(len(response.ids) for response in responses),
        "response/cut_off": fmean(response.cut_off for response in responses),
        "response/unreadable": fmean(response.answer is None for response in responses),
        "response/commonest_letter": max(letters.values(), default=0) / max(1, len(lettered)),
        "sampler/entropy": -fmean(value for response in responses for value in response.logprobs),
    }


def rollout_records(
    groups: Sequence[Group],
    verdicts: Sequence[Sequence[Verdict]],
    scores: Sequence[Sequence[float]],
    state: TrainerState | None = None,
    all_columns: Sequence[str] = (),
) -> list[dict[str, object]]:
    """With `state`, the lines also keep the rest of what a user's term was given."""
    columns = [_columns(group.question, all_columns) for group in groups]
    return [
        {
            "question_id": group.question.id,
            "question": group.question.text,
            "options": group.question.options,
            "response": response.text,
            "tokens": len(response.ids),
            "cut_off": response.cut_off,
            "answer": response.answer,
            "gold": group.question.gold,
            "rationale": group.question.rationale,
            **verdict.record(),
            "score": score,
            **cells,
            **({"completion_ids": response.ids, "trainer_state": asdict(state)} if state else {}),
        }
        for group, cells, judged, scored in zip(groups, columns, verdicts, scores, strict=True)
        for response, verdict, score in zip(group.responses, judged, scored, strict=True)
    ]


def _columns(question: Question, all_columns: Sequence[str]) -> dict[str, object]:
    cells = {
        name: as_json(question.columns.get(name)) for name in (*question.columns, *all_columns)
    }
    lengths = {name: len(json.dumps(cell, ensure_ascii=False)) for name, cell in cells.items()}
    too_long = [name for name, length in lengths.items() if length > MAX_CELL_LENGTH]
    kept = {name: cell for name, cell in cells.items() if name not in too_long}
    return {"columns": kept, **({"columns_left_out": too_long} if too_long else {})}
