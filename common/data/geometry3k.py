"""Geometry3K as its authors publish it: SPLIT/ID/data.json and img_diagram.png."""

import json
from pathlib import Path

from common.data.choices import parse_gold, parse_options
from common.data.question import Question, Skipped
from common.errors import UserError


def read_geometry3k(root: Path, split: str) -> list[Question | Skipped]:
    splits = sorted(folder.name for folder in root.iterdir() if any(folder.glob("*/data.json")))
    if not splits:
        raise UserError(
            f"dataset.path={root} has no SPLIT/ID/data.json. Give the folder that holds train/."
        )
    if split not in splits:
        raise UserError(
            f"dataset.path={root} has no split {split}, only {', '.join(splits)}. Choose with "
            "dataset.split and dataset.validation_split; with the latter null, a tenth is held out."
        )
    folders = [path for path in (root / split).glob("[!.]*") if path.is_dir()]
    # Shorter names first puts the numbers in their own order.
    folders.sort(key=lambda folder: (len(folder.name), folder.name))
    return [_read_problem(folder, f"geometry3k/{split}/{folder.name}") for folder in folders]


def _read_problem(folder: Path, question_id: str) -> Question | Skipped:
    file = folder / "data.json"
    try:
        row = json.loads(file.read_bytes())
        if not isinstance(row, dict) or not isinstance(row.get("problem_text"), str):
            raise ValueError("it has no `problem_text`")
        options = parse_options(row.get("choices"))
        gold = parse_gold(row.get("answer", ""), options)
    except (OSError, ValueError) as error:
        return Skipped(question_id, f"{file}: {error}")
    images = (folder / "img_diagram.png",)
    return Question(question_id, row["problem_text"].strip(), options, gold, images, columns=row)
