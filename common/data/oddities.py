"""What a user should know about rows that were read without a fault."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from common.data.entries import Entry
from common.data.images import names_image
from common.data.layout import KNOWN_SPLITS, standard_split
from common.data.question import Question
from common.data.sources import Source


def find_oddities(
    name: str,
    source: Source,
    split: str | None,
    entries: Sequence[Entry],
    images: str | None = None,
) -> Iterator[str]:
    questions = [entry.item for entry in entries if isinstance(entry.item, Question)]
    for remark, count in Counter(said for entry in entries for said in entry.remarks).items():
        yield f"{remark}, for {count} of {len(questions)} questions in {split or source.where}."
    if unread := source.passed_over.get(split or ""):
        yield (
            f"Files of {split} that were taken for copies and not read: {len(unread)}, such as "
            f"{unread[0]}. Give a split's files one format and one depth."
        )
    paths = (i for question in questions for i in question.images if isinstance(i, Path))
    if images and not any(p.is_relative_to(Path(images).expanduser().absolute()) for p in paths):
        yield f"dataset.image_folder is not used: no image of {source.where} has a relative path."
    if name == "geometry3k" and not all(question.options for question in questions):
        yield (
            "This copy of Geometry3K, like the hub's, has no options, so its questions are "
            "open. A local copy of the original (lupantech/InterGPS) gives the paper's "
            "multiple-choice form."
        )
    if name != "file":
        return
    if any("<answer>" in q.text or "\\boxed{}" in q.text for q in questions):
        yield (
            f"Some questions of {source.where} ask for an answer format of their own. "
            "Remove that from the rows, since prompt.instruction is added to each."
        )
    if not any(question.images for question in questions):
        columns = (key for q in questions for key, cell in q.columns.items() if names_image(cell))
        if column := next(columns, None):
            yield (
                f"No question of {source.where} has an image. If `{column}` holds their paths, "
                "name it with dataset.columns.images."
            )
    written = {standard_split(entry.split) for entry in entries} & KNOWN_SPLITS
    if split and len(written) > 1:
        yield (
            f"The rows of {split} in {source.where} are read as one split, though their `split` "
            f"cells say {' and '.join(sorted(written))}. As dataset.path, a file goes by those."
        )
