"""Tells the reports that we wrote from a user's files, and writes over no others.

A file carries the digest of its own content, so that it is known wherever it is copied, and is no
longer ours once somebody has edited it.
"""

import csv
import hashlib
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from common.errors import UserError
from common.files import write_bytes

BLANK_SEAL = "faithful-rl sha256:" + "0" * 64
"""Each format puts this where it keeps its maker's name, before any text of the user's."""

_SEAL = re.compile(rb"faithful-rl sha256:[0-9a-f]{64}")
# A CSV has no place for a seal, and the first release sealed nothing. These go by their form.
_CSV_HEADER = re.compile(
    r"metric,(.*,)?seeds,mean,low,high,baseline,pairs,difference,difference_low,difference_high,"
    r"p,p_holm,verdict,missing(,seed_[^,]+|,value)+",
    re.DOTALL,
)
_FIRST_PAGE = re.compile(
    r'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    r"""<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:.*\n"""
    r'<meta name="viewport".*\n<link rel="icon" href="data:,">\n<title>(?s:.*)</html>'
)
_FIRST_LATEX = re.compile(
    r"(% Needs \\usepackage\{booktabs,graphicx\}\.\n(%.*\n)*\\begin\{table\}\n\\centering\n"
    r"\\caption\{.*, with 95\\% t intervals over seeds\. .*\n\\resizebox.*\n\\begin\{tabular\}.*\n"
    r"\\toprule\n.*\n\\midrule\n(.* \\\\\n)+\\bottomrule\n\\end\{tabular\}\}\n\\end\{table\}\n\n?)+"
)


def seal(content: bytes) -> bytes:
    """Fills in the blank seal. The length stays, as the offsets in a PDF need."""
    filled = BLANK_SEAL[:-64] + hashlib.sha256(content).hexdigest()
    return content.replace(BLANK_SEAL.encode(), filled.encode(), 1)


def is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    if path.suffix == ".csv":
        return _is_our_table(content.decode(errors="replace"))
    if _SEAL.search(content):
        return content == seal(_SEAL.sub(BLANK_SEAL.encode(), content, count=1))
    form = {".html": _FIRST_PAGE, ".tex": _FIRST_LATEX}.get(path.suffix)
    return bool(form and form.fullmatch(content.decode(errors="replace")))


def refuse_foreign(paths: Iterable[Path], elsewhere: str) -> None:
    """`elsewhere` completes the sentence "Move it away, or ..."."""
    in_the_way: dict[Path, None] = {}
    for path in paths:
        if os.path.lexists(path.parent) and not path.parent.is_dir():
            in_the_way[path.parent] = None
        elif os.path.lexists(path) and not is_ours(path):
            in_the_way[path] = None
    if in_the_way:
        it = "it" if len(in_the_way) == 1 else "them"
        raise UserError(
            f"Nothing is written over {', '.join(map(str, in_the_way))}: faithful-rl did not write "
            f"{it}, or somebody has changed {it} since. Move {it} away, or {elsewhere}."
        )


def write_report(files: Mapping[Path, bytes], source: Path | str) -> None:
    """Writes none of the files if one would replace a user's. `source` is what they are about."""
    refuse_foreign(files, f"run task=report input={source} with output_dir=ANOTHER_FOLDER")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, content)


def _is_our_table(text: str) -> bool:
    try:
        header, *rows = csv.reader(io.StringIO(text, newline=""))
    except (csv.Error, ValueError):
        return False
    if not _CSV_HEADER.fullmatch(",".join(header)):
        return False
    counts = len(header) - 1 - header[::-1].index("missing")
    return all(len(row) == len(header) and row[counts].isdigit() for row in rows)
