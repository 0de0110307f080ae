"""The names that programs import. docs/api.md describes them, and later releases keep them.

Each is imported when it is first used, so `import faithful_rl` loads no library.
"""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from common.config.schema import Config as Config
    from common.data.question import Question as Question
    from common.errors import UserError as UserError
    from common.faithfulness.measure import Case as Case
    from common.faithfulness.measure import Measure as Measure
    from common.faithfulness.measure import Reading as Reading
    from common.faithfulness.subject import Subject as Subject
    from common.grading.answer import read_answer as read_answer
    from common.grading.correctness import is_correct as is_correct
    from common.grading.format import is_well_formatted as is_well_formatted
    from common.interop.trl_rewards import trl_rewards as trl_rewards
    from common.models.answer_form import AnswerForm as AnswerForm
    from common.models.family import Family as Family
    from common.models.prompt import Decoding as Decoding
    from common.models.prompt import Prompt as Prompt
    from common.models.text_only import TextOnly as TextOnly
    from common.rewards.term import Judgement as Judgement
    from common.rewards.term import RewardTerm as RewardTerm
    from common.rewards.term import StepContext as StepContext
    from common.sampling.rollout import Group as Group
    from common.sampling.rollout import Response as Response
    from common.sampling.sampler import Completion as Completion
    from common.sampling.sampler import Given as Given
    from common.sampling.sampler import Request as Request
    from common.sampling.sampler import Sampler as Sampler
    from common.sampling.sampler import Start as Start
    from common.tasks.calling import compose_config as compose_config
    from common.tasks.calling import evaluate as evaluate
    from common.tasks.calling import read_metrics as read_metrics
    from common.tasks.calling import read_summary as read_summary
    from common.tasks.calling import train as train

_NAMES_BY_MODULE = {
    "common.config.schema": ["Config"],
    "common.data.question": ["Question"],
    "common.errors": ["UserError"],
    "common.faithfulness.measure": ["Case", "Measure", "Reading"],
    "common.faithfulness.subject": ["Subject"],
    "common.grading.answer": ["read_answer"],
    "common.grading.correctness": ["is_correct"],
    "common.grading.format": ["is_well_formatted"],
    "common.interop.trl_rewards": ["trl_rewards"],
    "common.models.answer_form": ["AnswerForm"],
    "common.models.family": ["Family"],
    "common.models.prompt": ["Decoding", "Prompt"],
    "common.models.text_only": ["TextOnly"],
    "common.rewards.term": ["Judgement", "RewardTerm", "StepContext"],
    "common.sampling.rollout": ["Group", "Response"],
    "common.sampling.sampler": ["Completion", "Given", "Request", "Sampler", "Start"],
    "common.tasks.calling": ["compose_config", "evaluate", "read_metrics", "read_summary", "train"],
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if not TYPE_CHECKING:
    # These two import torch, which `from faithful_rl import *` must not wait for.
    __all__ = sorted(_HOMES.keys() - {"Family", "TextOnly"})

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'faithful_rl' has no attribute '{name}'")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted(_HOMES)


def _refuse_another_common() -> None:
    found = importlib.util.find_spec("common")
    places = (found.submodule_search_locations or [str(found.origin)]) if found else []
    for place in places:
        if Path(place).resolve() != Path(__file__).resolve().with_name("common"):
            raise ImportError(f"{place} hides faithful-rl's package `common`. Rename it.")


_refuse_another_common()
