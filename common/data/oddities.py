"""What a user should know about rows that were read without a fault."""

from collections import Counter
from collections.abc import Iterator, Sequence

from common.data.entries import Entry
from common.data.images import names_image
from common.data.layout import KNOWN_SPLITS, standard_split
from common.data.question import Question
from common.data.sources import Source


def find_oddities(
    name: str, source: Source, split: str | None, entries: Sequence[Entry]
) -> Iterator[str]:
    questions = [entry.item for entry in entries if isinstance(entry.item, Question)]
    for remark, count in Counter(said for entry in entries for said in entry.remarks).items():
        yield f"{remark}, for {count} of {len(questions)} questions in {split or source.where}."
    if unread := source.passed_over.get(split or ""):
        cause = f"Files of {split} that were taken for copies and not read: {len(unread)}"
        yield f"{cause}, such as {unread[0]}. Give a split's files one format and one depth."
    if name == "geometry3k" and not all(question.options for question in questions):
        yield (
            "This copy of Geometry3K, like the hub's, has no options, so its questions are "
            "open. A local copy of the original (lupantech/InterGPS) gives the paper's "
            "multiple-choice form."
        )
    if name != "file":
        return
    if any("<answer>" in q.text or "\\boxed{}" in q.text for q in questions):
        way_out = "Remove that from the rows, since prompt.instruction is added to each."
        yield f"Some questions of {source.where} ask for an answer format of their own. {way_out}"
    columns = (key for q in questions for key, cell in q.columns.items() if names_image(cell))
    if not any(question.images for question in questions) and (column := next(columns, None)):
        way_out = f"If `{column}` holds their paths, name it with dataset.columns.images."
        yield f"No question of {source.where} has an image. {way_out}"
    written = {standard_split(entry.split) for entry in entries} & KNOWN_SPLITS
    if split and len(written) > 1:
        cause = f"The rows of {split} in {source.where} are read as one split, though their `split`"
        yield f"{cause} cells say {' and '.join(sorted(written))}. dataset.path=FILE goes by those."
