"""The run that trained a model, as long as the model is still in that run's folder."""

import json
from collections.abc import Iterator
from pathlib import Path

from common.config.load import read_config
from common.config.schema import PromptConfig
from common.formats import DamagedFile


def run_of(model: str) -> Path | None:
    folder = Path(model).expanduser().resolve()
    # A run keeps its models in final/, best/ and checkpoints/STEP/.
    run = folder.parent.parent if folder.parent.name == "checkpoints" else folder.parent
    return run if folder.is_dir() and (run / "config.yaml").is_file() else None


def find_other_chat(wording: PromptConfig, model: str) -> Iterator[str]:
    """A saved model has its chat template, but not the settings that it was applied with."""
    try:
        stored = read_config(run / "config.yaml") if (run := run_of(model)) else None
    except DamagedFile:
        return
    if stored is None or stored.task.name != "train":
        return
    for key in "system", "row_system", "template_options":
        if (then := getattr(stored.prompt, key)) != (now := getattr(wording, key)):
            was, given = (json.dumps(value, ensure_ascii=False) for value in (then, now))
            yield f"The model was trained with prompt.{key}={was}, and is now asked with {given}."
