"""A step's rollouts as a W&B table."""

import json
from typing import Any

from common.rewards.logged import PREFIX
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
    extras = list(dict.fromkeys(key for line in lines for key in line if key.startswith(PREFIX)))
    rows = [
        [
            step,
            [images[name] for name in line["images"]] or None,
            *(line[column] for column in COLUMNS),
            *(line["terms"].get(term) for term in terms),
            # As text, since a table refuses a column of mixed types.
            *(str(line[key]) if key in line else None for key in extras),
        ]
        for line in lines
    ]
    header = ["step", "images", *COLUMNS, *(f"reward/{term}" for term in terms), *extras]
    return wandb.Table(header, rows)
