"""A step's rollouts as a W&B table."""

import json
from typing import Any

from common.tracking.run_folder import RunFolder

COLUMNS = ("question_id", "question", "response", "answer", "gold", "reward", "score", "tokens")


def rollout_table(folder: RunFolder, step: int) -> Any:
    """The responses to the questions that have thumbnails, or None for a step without rollouts."""
    import wandb

    file = folder.rollouts_file(step)
    if not file.exists():
        return None
    lines = [line for line in map(json.loads, file.read_bytes().splitlines()) if "images" in line]
    names = {name for line in lines for name in line["images"]}
    images = {name: wandb.Image(str(folder.path / name)) for name in names}
    terms = list(dict.fromkeys(term for line in lines for term in line["terms"]))
    rows = [
        [
            step,
            [images[name] for name in line["images"]] or None,
            *(line[column] for column in COLUMNS),
            *(line["terms"].get(term) for term in terms),
        ]
        for line in lines
    ]
    return wandb.Table(["step", "images", *COLUMNS, *(f"reward/{term}" for term in terms)], rows)
