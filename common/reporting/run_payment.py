"""Why a response got its reward, worked out from its line in rollouts/ and the run's config.

The stored values are the truth. A reason is given only where it leads to the stored value.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from common.config.sections.reward import RewardConfig
from common.grading.correctness import is_right

Rollout = Mapping[str, Any]
Settings = Mapping[str, Any]

# This folder lies above the methods without importing them, so it knows a term as the config does.
PATTERNS, REDUNDANCY = "rlrr.terms.Patterns", "rlrr.terms.Redundancy"
ONLY_IF_RIGHT = "paid to right answers only"
REASONS = {
    "first": "the first sentence that counts for its pattern",
    "already_paid": "an earlier sentence was paid for this pattern",
    "not_chosen": "its pattern is not one that this run pays for",
    "wrong_answer": "patterns are paid to right answers only",
    "thin": "it adds too little to the question's own words",
    "unrelated": "nothing ties it to this question",
    "copy": "it is mostly the question or the options",
    "repeat": "it was said before",
}


@dataclass(frozen=True)
class Working:
    term: str
    value: float | None
    weight: float | None
    """None where the config's weights do not give the stored reward."""
    reason: str | None

    @property
    def figures(self) -> str:
        if self.value is None:
            return "does not apply"
        if self.weight is None:
            return show_number(self.value)
        numbers = self.value, self.weight, self.value * self.weight
        return "{} × {} = {}".format(*map(show_number, numbers))


@dataclass(frozen=True)
class Payment:
    workings: list[Working]
    total: str | None
    """The sum that gives the reward, or None if the weights do not give it."""


def explain_reward(rollout: Rollout, reward: RewardConfig) -> Payment:
    terms, weights = rollout["terms"], _weights(rollout, reward)
    amounts = [value * weights.get(name, math.nan) for name, value in terms.items() if value]
    adds_up = rollout["reward"] is not None and _agree(sum(amounts), rollout["reward"])
    workings = [
        Working(
            name,
            value,
            weights.get(name) if adds_up else None,
            _reason(rollout, value, reward.given_to(name)),
        )
        for name, value in terms.items()
    ]
    if not adds_up:
        return Payment(workings, None)
    summed = " + ".join(map(show_number, amounts)).replace("+ -", "− ")
    total = show_number(rollout["reward"])
    return Payment(workings, f"{summed} = {total}" if len(amounts) > 1 else total)


def sentence_status(sentence: Mapping[str, Any], rollout: Rollout, reward: RewardConfig) -> str:
    """`paid`, `unpaid` or `charged`. A repeat costs nothing where no term charges for it."""
    is_repeat = sentence.get("reason") == "repeat"
    target = PATTERNS if sentence.get("paid") else REDUNDANCY if is_repeat else None
    amount = sum(
        (rollout["terms"].get(name) or 0) * _weights(rollout, reward).get(name, 0)
        for name, settings in reward.terms.items()
        if target and settings.get("_target_") == target
    )
    return "paid" if amount > 0 else "charged" if amount < 0 else "unpaid"


def was_right(rollout: Rollout) -> bool:
    """As the run judged it, where that is on record."""
    if "accuracy" in rollout["terms"]:
        return bool(rollout["terms"]["accuracy"])
    if judged := {"first", "wrong_answer"} & _reasons(rollout).keys():
        return "first" in judged
    return is_right(rollout["answer"], rollout["options"], rollout["gold"])


def show_number(value: float | None) -> str:
    # Adding 0 turns -0 into 0.
    return "n/a" if value is None else f"{value + 0.0:.{6 if abs(value) >= 1000 else 4}g}"


def _weights(rollout: Rollout, reward: RewardConfig) -> dict[str, float]:
    """A line holds the alphas that were ramped, as they were in its step."""
    return {**reward.weights, **rollout.get("alphas", {})}


def _reason(rollout: Rollout, value: float | None, settings: Settings) -> str | None:
    explain = _EXPLAINERS.get(str(settings.get("_target_")))
    if explain is None or value is None or not math.isfinite(value):
        return None
    return explain(rollout, value, settings)


def _accuracy(rollout: Rollout, value: float, settings: Settings) -> str | None:
    return {1.0: "right", 0.0: "no answer" if rollout["answer"] is None else "wrong"}.get(value)


def _format(rollout: Rollout, value: float, settings: Settings) -> str | None:
    return {1.0: "well formatted", 0.0: "not well formatted"}.get(value)


def _length(rollout: Rollout, value: float, settings: Settings) -> str | None:
    return f"{rollout['tokens']} tokens, {-value:.0%} of the limit" if -1 <= value <= 0 else None


def _overlong(rollout: Rollout, value: float, settings: Settings) -> str | None:
    if not -1 <= value <= 0:
        return None
    share = f"{(4 - value) / 5:.0%}" if value else "at most 80%"
    return f"{rollout['tokens']} tokens, {share} of the limit"


def _consistency(rollout: Rollout, value: float, settings: Settings) -> str | None:
    scs = rollout.get("scs", {})
    if not (answers := scs.get("answers")):
        is_passed_over = settings.get("correct_only") and not (value or was_right(rollout))
        return ONLY_IF_RIGHT if is_passed_over else None
    counted = [*answers, scs["own_answer"]] if "own_answer" in scs else answers
    unread, stated = counted.count(None), len(set(counted) - {None})
    distinct = round(len(answers) * (1 - value))
    # Answers to an open question may be spelled differently and still be one.
    fewest = stated if rollout["options"] else min(stated, 1)
    if not (fewest <= distinct - unread <= stated and _agree(1 - distinct / len(answers), value)):
        return None
    remarks = [
        *["its own answer counts too"] * ("own_answer" in scs),
        *["equivalent answers are one"] * (distinct - unread < stated),
        *["each missing answer counts"] * (unread > 0),
    ]
    return f"{distinct} distinct of {len(answers)}{_in_brackets(remarks)}"


def _grounding(rollout: Rollout, value: float, settings: Settings) -> str | None:
    if not (found := rollout.get("grounding")):
        return _why_unscored(rollout, value)
    gain, scale = found["gain"], found["scale"]
    if not _agree(max(gain, 0) / scale, value):
        return None
    compared = f"its picture adds {gain:.1f} nats that count, over that of {found['other_image']}"
    if not value:
        return compared
    words = [f"“{word['text']}” {word['gain']:+.1f}" for word in found["words"]]
    return f"{compared}, and the whole term takes {scale:.1f}{_in_brackets(words)}"


def _reliance(rollout: Rollout, value: float, settings: Settings) -> str | None:
    if not (found := rollout.get("reliance")):
        return _why_unscored(rollout, value)
    if not found["answer_tokens"]:
        return None if value else "no answer follows the reasoning"
    return f"the same answer has a chance of {value:.0%} with the picture of {found['other_image']}"


def _why_unscored(rollout: Rollout, value: float) -> str | None:
    if value:
        return None
    return "no reasoning" if was_right(rollout) else ONLY_IF_RIGHT


def _patterns(rollout: Rollout, value: float, settings: Settings) -> str | None:
    paid = [one["pattern"] for one in rollout.get("sentences", ()) if one.get("paid")]
    chosen = len(set(settings.get("patterns", ())))
    if not (chosen and _agree(len(paid) / chosen, value)):
        return None
    if not paid and not was_right(rollout):
        return ONLY_IF_RIGHT
    unpaid = [f"{count} {name.replace('_', ' ')}" for name, count in _reasons(rollout).items()]
    why = paid or [f"sentences: {', '.join(unpaid)}" if unpaid else "no sentence"]
    return f"{len(paid)} of {chosen} paid{_in_brackets(why)}"


def _alignment(rollout: Rollout, value: float, settings: Settings) -> str | None:
    if not rollout.get("rationale"):
        return None if value else "no rationale"
    if not was_right(rollout):
        return None if value else ONLY_IF_RIGHT
    return f"covers {value:.0%} of the rationale"


def _redundancy(rollout: Rollout, value: float, settings: Settings) -> str | None:
    repeats, sentences = _reasons(rollout)["repeat"], len(rollout.get("sentences", ()))
    if not _agree(-repeats / max(sentences, 1), value):
        return None
    return f"{repeats} of {sentences} sentences repeated" if repeats else "no repeat"


def _reasons(rollout: Rollout) -> Counter[str]:
    return Counter(one["reason"] for one in rollout.get("sentences", ()) if "reason" in one)


def _in_brackets(remarks: list[str]) -> str:
    return f" ({', '.join(remarks)})" if remarks else ""


def _agree(worked_out: float, stored: float) -> bool:
    return math.isclose(worked_out, stored, rel_tol=1e-9, abs_tol=1e-9)


_EXPLAINERS: dict[str, Callable[[Rollout, float, Settings], str | None]] = {
    "common.rewards.outcome.Accuracy": _accuracy,
    "common.rewards.outcome.Format": _format,
    "common.rewards.length.Length": _length,
    "common.rewards.length.Overlong": _overlong,
    "common.rewards.mediation.Grounding": _grounding,
    "common.rewards.mediation.Reliance": _reliance,
    "scs.consistency.Consistency": _consistency,
    PATTERNS: _patterns,
    "rlrr.terms.Alignment": _alignment,
    REDUNDANCY: _redundancy,
}
