"""Small copies of the images that a run asked about, for the pages that show its rollouts."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from common.data.images import ImageSource, load_image
from common.data.question import Question
from common.files import write_bytes

ILLUSTRATED_QUESTIONS = 4
MAX_PIXELS = 384 * 384


def illustrate(
    rollouts: Sequence[Mapping[str, object]], asked: Sequence[Question], run: Path
) -> list[Mapping[str, object]]:
    """The same lines, where those of the first questions have `images`: paths inside the run."""
    if not rollouts:
        return []
    paths: dict[object, list[str]] = {
        question.id: [_store(image, run) for image in question.images]
        for question in asked[:ILLUSTRATED_QUESTIONS]
    }
    return [
        {**line, "images": paths[line["question_id"]]} if line["question_id"] in paths else line
        for line in rollouts
    ]


def _store(source: ImageSource, run: Path) -> str:
    encoded = io.BytesIO()
    # Without chroma subsampling, thin coloured lines keep their colour.
    load_image(source, MAX_PIXELS).save(encoded, "JPEG", quality=85, subsampling=0)
    name = f"images/{hashlib.sha256(encoded.getvalue()).hexdigest()[:16]}.jpg"
    if not (run / name).exists():
        (run / name).parent.mkdir(exist_ok=True)
        write_bytes(run / name, encoded.getvalue())
    return name
