"""The run that trained a model, as long as the model is still in that run's folder."""

import json
from collections.abc import Iterator
from pathlib import Path

from common.config.load import read_config
from common.config.parts import TrainingSettings
from common.config.schema import PromptConfig
from common.config.sections.measures import trained_measures
from common.formats import MODEL_NOTE, DamagedFile, read_versioned


def run_of(model: str) -> Path | None:
    folder = Path(model).expanduser().resolve()
    # A run keeps its models in final/, best/ and checkpoints/STEP/.
    run = folder.parent.parent if folder.parent.name == "checkpoints" else folder.parent
    return run if folder.is_dir() and (run / "config.yaml").is_file() else None


def _training_config(model: str) -> TrainingSettings | None:
    try:
        stored = read_config(run / "config.yaml") if (run := run_of(model)) else None
    except DamagedFile:
        return None
    return stored if stored and stored.task.name == "train" else None


def measures_trained_on(model: str) -> set[str]:
    stored = _training_config(model)
    if stored is None or stored.algorithm.supervised:
        return set()
    # start/ has taken no step, and best/ need not have.
    note = Path(model).expanduser() / MODEL_NOTE
    is_untrained = note.is_file() and read_versioned(note).get("step") == 0
    return set() if is_untrained else trained_measures(stored.reward)


def find_other_chat(wording: PromptConfig, model: str) -> Iterator[str]:
    """A saved model has its chat template, but not the settings that it was applied with."""
    if (stored := _training_config(model)) is None:
        return
    for key in "system", "row_system", "template_options":
        if (then := getattr(stored.prompt, key)) != (now := getattr(wording, key)):
            was, given = (json.dumps(value, ensure_ascii=False) for value in (then, now))
            yield f"The model was trained with prompt.{key}={was}, and is now asked with {given}."
