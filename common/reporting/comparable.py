"""Which questions two folders share, and what else may explain a difference between them."""

import json
from collections.abc import Iterator
from contextlib import suppress

from common.config.keys import differences
from common.errors import UserError
from common.formats import DamagedFile, read_versioned
from common.reporting.ancestry import is_trained_from
from common.reporting.answered import Answered
from common.tracking.run_folder import RunFolder

_ASKED = ("dataset", "question", "options", "gold")
_OF_ANSWERS = (
    *("prompt", "model.max_pixels", "model.dtype", "engine.name", "rollout.max_new_tokens"),
    *("reward.strict_answers", "task.samples"),
)
_OF_SAMPLES = ("rollout.temperature", "rollout.top_p", "rollout.top_k")
_OF_MEASURES = ("seed", "rollout.temperature", "reward.scs", "task.judge.model")
MOST_LETTERS = 60


def shared_questions(before: Answered, after: Answered) -> set[str]:
    """Those with the same id and text. It refuses folders whose ids mean other questions."""
    both, changed = before.lines.keys() & after.lines.keys(), _changed(before, after)
    way_out = "Ask both models with the same dataset settings."
    if not both:
        raise UserError(f"{before.folder} and {after.folder} share no question. {way_out}")
    if len(changed) > len(both) / 2:
        raise UserError(
            f"{before.folder} and {after.folder} hold other questions under the same ids: "
            f"{len(changed)} of {len(both)} differ, such as {changed[0]}. {way_out}"
        )
    return both - set(changed)


def question_warnings(before: Answered, after: Answered) -> Iterator[str]:
    for side in before, after:
        if not side.summary:
            yield f"{side.folder} has not finished, so only the questions that it has done count."
    if changed := _changed(before, after):
        yield (
            f"Left out, since their text, options or gold differ under the same id: {len(changed)} "
            f"of the questions, such as {changed[0]}."
        )
    for side, other in (before, after), (after, before):
        if alone := len(side.lines.keys() - other.lines.keys()):
            yield f"Left out, since only {side.folder} has them: {alone} of its questions."
    is_alike = not changed and before.lines.keys() == after.lines.keys()
    if is_alike and before.summary and after.summary and _differ_in("questions", before, after):
        yield (
            "The questions read the same, but their digests in inputs.json differ. The models may "
            "have been shown other pictures."
        )


def setting_warnings(before: Answered, after: Answered) -> Iterator[str]:
    sections = _OF_ANSWERS + _OF_MEASURES * (before.task == "faithfulness")
    sections += _OF_SAMPLES * (min(side.config.task.samples for side in (before, after)) > 1)
    changes = [
        f"{key} ({_spell(was)}, then {_spell(now)})"
        for key, (was, now) in differences(before.config, after.config).items()
        if any(f"{key}.".startswith(f"{section}.") for section in sections)
    ]
    if changes:
        yield f"These settings differ too, and may explain a difference: {'; '.join(changes)}."


def order_warnings(before: Answered, after: Answered) -> Iterator[str]:
    if is_trained_from(before.model, after.model):
        yield (
            f"{before.model} is the baseline, but it was trained from {after.model}, so a gain "
            "shows as a loss. Name the folders in the other order."
        )


def _changed(before: Answered, after: Answered) -> list[str]:
    return [
        question
        for question, (line, *_) in before.lines.items()
        if question in after.lines
        and any(line[key] != after.lines[question][0][key] for key in _ASKED)
    ]


def _differ_in(name: str, *sides: Answered) -> bool:
    with suppress(DamagedFile):
        first, second = (read_versioned(RunFolder(s.folder).inputs_file).get(name) for s in sides)
        return bool(first != second)
    return False


def _spell(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MOST_LETTERS else f"{text[:MOST_LETTERS]}…"
