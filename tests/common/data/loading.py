"""Writing small datasets, and reading them as the tasks do."""

import io
import json
from dataclasses import replace
from functools import cache

import pyarrow
import pyarrow.parquet
from PIL import Image

from common.config.load import compose_config
from common.data.datasets import load_evaluation
from common.data.images import load_image

RED, BLUE = (255, 0, 0), (0, 0, 255)


@cache
def _defaults(name):
    return compose_config([f"dataset={name}", "task=score", f"input={__file__}"]).dataset


def settings(name, path=None, **changes):
    return replace(_defaults(name), path=path and str(path), **changes)


def read(path, name="file", **changes):
    return load_evaluation(settings(name, path, **changes))


def png(colour=RED, size=(8, 8)):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, "PNG")
    return file.getvalue()


def embedded(colour=RED):
    return {"bytes": png(colour), "path": None}


def write(path, content):
    """Rows are written in the format of the file's name, and text and bytes as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in content))
    else:
        path.write_text(json.dumps(content))
    return path


def essence(dataset):
    """Each question's text, options, gold answer and the colour of each of its images."""
    assert [row.reason for row in dataset.skipped if row.is_bad] == []
    return [
        (q.text, q.options, q.gold, [load_image(i, 10**4).getpixel((0, 0)) for i in q.images])
        for q in dataset.questions
    ]
