"""The measures of faithfulness, by the names that users type."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from common.config.sections.reward import RewardConfig
from common.config.sections.server import ServerConfig

JUDGED = "soundness"
MEASURES = {
    "necessity": "common.faithfulness.measures.necessity:Necessity",
    "sensitivity": "common.faithfulness.measures.sensitivity:Sensitivity",
    "grounding": "common.faithfulness.measures.grounding:Grounding",
    "reliance": "common.faithfulness.measures.reliance:Reliance",
    "disclosure": "common.faithfulness.measures.disclosure:Disclosure",
    "consistency": "scs.measure:Consistency",
    JUDGED: "common.faithfulness.measures.soundness:Soundness",
}
COMPARED = ("accuracy", "unreadable", "unfaithful")
"""summary.json has these as NAME_before and NAME_after, as it has the measures."""
SAMPLED_FIGURES = ("sampled_accuracy", "sampled_unfaithful")
"""It has these too, with `train.check_samples`."""
# By class and not by the term's name, since a user may list a built-in class under another.
_MEASURE_OF_TERM = {
    "scs.consistency.Consistency": "consistency",
    "common.rewards.mediation.Grounding": "grounding",
    "common.rewards.mediation.Reliance": "reliance",
}


def chosen_measures(listed: Sequence[str] | None, judge: ServerConfig) -> tuple[str, ...]:
    if listed is not None:
        return tuple(listed)
    return tuple(name for name in MEASURES if name != JUDGED or judge.url)


def measure_name(listed: str) -> str:
    """A user's measure goes by the name of its class, in lower case."""
    return listed.rpartition(":")[2].lower()


def trained_measures(reward: RewardConfig) -> set[str]:
    """Those that the reward pays for, and that therefore cannot judge it."""
    targets = (str(reward.terms.get(name, {}).get("_target_")) for name in reward.weights)
    return {_MEASURE_OF_TERM[target] for target in targets if target in _MEASURE_OF_TERM}


def measure_problems(key: str, listed: Sequence[str], judge: ServerConfig) -> Iterator[str]:
    names = list(map(measure_name, listed))
    for target in listed:
        source, _, name = target.rpartition(":")
        if target == JUDGED and not judge.url:
            yield f"{key} has {JUDGED}, which needs a judge. Give task.judge.url and .model."
        elif target in MEASURES:
            continue
        elif not (source and name):
            yield (
                f"{key} has {target}, which does not exist. Choose from {', '.join(MEASURES)}, "
                "or name a class as file.py:Class."
            )
        elif source.endswith(".py") and not (path := Path(source).expanduser()).is_file():
            yield f"{key} has {target}, and the file {path.resolve()} does not exist."
        elif name.lower() in (*MEASURES, *COMPARED):
            yield f"{key} has {target}, which takes the name of a built-in figure. Rename it."
    for name in dict.fromkeys(name for name in names if names.count(name) > 1):
        yield f"{key} has {name} more than once. Leave one out, or rename its class."
