"""`task=faithfulness input=RUN` asks a run's models as the run did, but for what is typed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from common.config.keys import with_values
from common.config.schema import Config
from common.errors import UserError

INHERITED = (
    *("model.dtype", "model.max_pixels", "model.path", "model.family", "model.trust_remote_code"),
    *("dataset", "prompt", "rollout.max_new_tokens", "rollout.temperature"),
    *("rollout.max_prompt_tokens", "reward.strict_answers", "reward.scs"),
)


def inherit(config: Config, run: Path, trained: Config, overrides: Sequence[str]) -> Config:
    """The result names the run's final model."""
    typed = [override.partition("=")[0].lstrip("+~") for override in overrides]
    if trained.task.name != "train":
        raise UserError(
            f"input={run} holds a run of task={trained.task.name}, and no model. Give the folder "
            "of a training run. To compare two evaluations, use task=report input=[A,B]."
        )
    if not (run / "final").is_dir():
        raise UserError(
            f"input={run} has no final/, so the run has not finished. To measure one of its "
            "checkpoints, give model.name=FOLDER in place of input."
        )
    if "model.name" in typed:
        raise UserError(f"input={run} names the models already. Leave out model.name or input.")
    trained = with_values(trained, _for_measuring(trained, config, typed))
    values = {key: _value(trained, key) for key in INHERITED if key not in typed}
    values |= {"model.name": str(run / "final"), "train.warm_start.seed": trained.start_seed}
    inherited = with_values(config, values)
    for key in typed:
        if any(key.startswith(f"{section}.") for section in INHERITED):
            value = _value(config, setting := _setting_of(config, key))
            values[setting] = value if setting == key else _value(inherited, setting) | value
    return with_values(config, values)


def _for_measuring(trained: Config, config: Config, typed: Sequence[str]) -> dict[str, object]:
    """The run's settings that must change, for it to ask questions that it did not train on."""
    dataset = replace(
        trained.dataset, split=None, limit=trained.train.eval_questions, validation_sets={}
    )
    if dataset.name == "file":
        # A file of the same name is the run's own, which has moved.
        then, now = (Path(str(one.dataset.path)).name for one in (trained, config))
        if "dataset.path" in typed and then != now:
            dataset = replace(dataset, limit=None, validation_path=None, leave_out=())
        else:
            # It need have no test split, and then only these rows were not trained on.
            dataset = replace(dataset, split="validation")
    longest = max(trained.rollout.max_prompt_tokens, config.rollout.max_prompt_tokens)
    return {"dataset": dataset, "rollout.max_prompt_tokens": longest}


def _value(config: Config, key: str) -> Any:
    return reduce(getattr, key.split("."), config)


def _setting_of(config: Config, key: str) -> str:
    """For an entry of a mapping, such as dataset.paths.mmmu, it is the whole mapping."""
    parent = key.rpartition(".")[0]
    if "." in parent and isinstance(_value(config, _setting_of(config, parent)), dict):
        return _setting_of(config, parent)
    return key
