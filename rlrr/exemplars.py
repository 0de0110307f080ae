"""The example sentences that define the patterns: one text file per label, one sentence a line."""

import re
from pathlib import Path

from common.errors import UserError

BUILT_IN = Path(__file__).with_name("exemplars")
MIN_EXEMPLARS = 5


def read_exemplars(extra_folder: str | Path | None = None) -> dict[str, list[str]]:
    """By label, in alphabetical order. An extra file with a known name adds to that label."""
    files = _files_in(BUILT_IN)
    if extra_folder is not None:
        files += _files_in(Path(extra_folder).expanduser())
    exemplars: dict[str, list[str]] = {}
    for file in files:
        sentences = exemplars.setdefault(_label_of(file), [])
        sentences[:] = dict.fromkeys([*sentences, *_sentences_in(file)])
        if len(sentences) < MIN_EXEMPLARS:
            raise UserError(
                f"{file} has {len(sentences)} different sentences, and a pattern needs at least "
                f"{MIN_EXEMPLARS}. Write one on each line; a hundred work much better."
            )
    return dict(sorted(exemplars.items()))


def _files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name the folder that holds the exemplar files.")
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() == ".txt" and not file.name.startswith((".", "~$"))
    ]
    if not files:
        raise UserError(f"{folder} holds no exemplars. Add a file NAME.txt for each pattern.")
    return files


def _label_of(file: Path) -> str:
    label = file.stem.lower()
    if not re.fullmatch(r"[a-z][a-z0-9_]*", label):
        raise UserError(
            f"{file} cannot name a pattern. Rename it with letters a to z, digits and "
            "underscores only, starting with a letter."
        )
    return label


def _sentences_in(file: Path) -> list[str]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"{file} cannot be read. Save it as UTF-8 text. {error}") from error
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
