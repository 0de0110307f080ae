"""`task=faithfulness input=RUN` asks a run's models as the run did, but for what is typed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from common.config.keys import with_values
from common.config.schema import Config
from common.errors import UserError

INHERITED = (
    *("model.dtype", "model.max_pixels", "model.path", "model.family", "model.trust_remote_code"),
    *("dataset", "prompt", "rollout.max_new_tokens", "rollout.temperature"),
    *("reward.strict_answers", "reward.scs"),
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
    # A user's file need have no test split, and then only these rows were not trained on.
    split = "validation" if trained.dataset.name == "file" else None
    held_out = replace(trained.dataset, split=split, limit=trained.train.eval_questions)
    trained = replace(trained, dataset=held_out)
    values = {key: _value(trained, key) for key in INHERITED if key not in typed}
    values |= {"model.name": str(run / "final"), "train.warm_start.seed": trained.start_seed}
    for key in typed:
        if any(key.startswith(f"{section}.") for section in INHERITED):
            values[_setting_of(config, key)] = _value(config, _setting_of(config, key))
    return with_values(config, values)


def _value(config: Config, key: str) -> object:
    return reduce(getattr, key.split("."), config)


def _setting_of(config: Config, key: str) -> str:
    """An entry of a mapping, such as dataset.paths.mmmu, stands for the whole mapping."""
    parent = key.rpartition(".")[0]
    if "." in parent and isinstance(_value(config, _setting_of(config, parent)), dict):
        return _setting_of(config, parent)
    return key
