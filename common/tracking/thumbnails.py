"""Small copies of the images that a run asked about, for the pages that show its rollouts."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from common.data.images import IMAGE_ERRORS, ImageSource, load_image
from common.data.question import Question
from common.files import write_bytes

ILLUSTRATED_QUESTIONS = 4
MAX_PIXELS = 384 * 384


def illustrate(
    rollouts: Sequence[Mapping[str, object]],
    asked: Sequence[Question],
    run: Path,
    most: int = ILLUSTRATED_QUESTIONS,
) -> list[Mapping[str, object]]:
    """The same lines, where those of the first questions have `images`: paths inside the run."""
    if not rollouts:
        return []
    paths: dict[object, list[str]] = {
        question.id: [name for image in question.images if (name := _store(image, run))]
        for question in asked[:most]
    }
    return [
        {**line, "images": paths[line["question_id"]]} if line["question_id"] in paths else line
        for line in rollouts
    ]


def _store(source: ImageSource, run: Path) -> str | None:
    try:
        image = load_image(source, MAX_PIXELS)
    except IMAGE_ERRORS:
        # It was lost during the step, which is finished and must be logged.
        return None
    encoded = io.BytesIO()
    # Without chroma subsampling, thin coloured lines keep their colour.
    image.save(encoded, "JPEG", quality=85, subsampling=0)
    name = f"images/{hashlib.sha256(encoded.getvalue()).hexdigest()[:16]}.jpg"
    if not (run / name).exists():
        (run / name).parent.mkdir(exist_ok=True)
        write_bytes(run / name, encoded.getvalue())
    return name
