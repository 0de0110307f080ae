"""The question that a row of another trainer's dataset asks, read as `dataset=file` reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PIL.Image import Image

from common.config.sections.dataset import DatasetConfig
from common.data.attachments import Attachments
from common.data.entries import read_entries
from common.data.forms import CHAT_COLUMNS, COLUMNS, Form
from common.data.images import ImageSource
from common.data.question import Question, Skipped
from common.data.records import Record
from common.data.rows import Row, is_blank
from common.errors import UserError
from common.seeding import derive_seed


class _AskedForm(Form):
    """The trainer has loaded the images, and SCS can do without a gold answer."""

    def __init__(self, config: DatasetConfig, images: Sequence[Image]) -> None:
        super().__init__(config.columns, Attachments([]))
        self._images = tuple(images)
        self.has_gold = True

    def images(self, row: Row) -> tuple[ImageSource, ...]:
        return self._images

    def choices(self, row: Row, text: str, gold: object) -> tuple[str, tuple[str, ...], object]:
        self.has_gold = not is_blank(gold)
        text, options, gold = super().choices(row, text, gold)
        return text, options, gold if self.has_gold else "A"


def read_question(
    cells: Mapping[str, object], text: str, images: Sequence[Image], config: DatasetConfig
) -> Question:
    """`text` is the user's turn. A `ValueError` says why the row is no question."""
    replaced = {*CHAT_COLUMNS, *COLUMNS["images"]}
    fields = {name: cell for name, cell in cells.items() if name not in replaced}
    fields["prompt"] = [{"role": "user", "content": text}]
    if not Row(fields).find(COLUMNS["answer"]):
        fields["answer"] = None
    # For a row with no id, since seeds follow from it.
    key = f"{derive_seed(text, *(image.tobytes()[::997].hex() for image in images)):x}"
    form = _AskedForm(config, images)
    try:
        (entry,) = read_entries([(Record("", fields, key=key), form)], "file", config)
    except UserError as error:
        raise ValueError(str(error).removeprefix(": ").partition(". Rows like")[0]) from None
    if isinstance(entry.item, Skipped):
        raise ValueError(entry.item.reason)
    return entry.item if form.has_gold else replace(entry.item, gold=None)
