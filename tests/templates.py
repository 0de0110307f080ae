"""Real chat templates, read where TRL's package has them."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from tests.conftest import skip_outside_ci


def real_templates():
    """By name. Those that TRL has rewritten for its own trainers are left out."""
    if not (spec := find_spec("trl")):
        skip_outside_ci("TRL is not installed")
    files = sorted(Path(spec.origin).with_name("chat_templates").glob("*.jinja"))
    return {file.stem: file.read_text() for file in files if not file.stem.endswith("_training")}


def with_template(source, folder, name):
    """A copy of a model, with that template in the place of its own."""
    shutil.copytree(source, folder)
    (folder / "chat_template.jinja").write_text(real_templates()[name])
    return folder
