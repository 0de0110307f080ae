"""One row of a source: its cells by name, and what a reader makes of them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from common.data.images import ImageSource


class NeedsSetting(ValueError):
    """A fault that a setting can mend. Where most rows have it, reading stops."""


class LeftOut(ValueError):
    """A sound row that this dataset does not ask. It is reported, but not as a bad one."""


@dataclass(frozen=True)
class SystemTurn:
    """A row's own. Nothing here counts unless `prompt.row_system` asks for it, but the remark."""

    text: str
    remark: str
    """For a user who has not asked for it."""
    fault: str | None = None


@dataclass(frozen=True)
class Draft:
    """A question whose gold answer has not been read yet: that can take the whole file."""

    text: str
    options: tuple[str, ...]
    gold: object
    images: tuple[ImageSource, ...] = ()
    rationale: str | None = None
    family: str | None = None
    """What variants of one problem share, so that they are held out together."""
    image_of: str | None = None
    """VLMEvalKit stores a picture once, and other rows give that row's `index`."""
    system: SystemTurn | None = field(default=None, repr=False)


class Row:
    """Names match in any case and with spaces for underscores. `a.b` is a field inside a cell."""

    def __init__(self, fields: Mapping[str, Any], key: str | None = None) -> None:
        self.fields, self.key = fields, key
        self._names = {plain_name(name): name for name in fields}
        self._taken: set[str] = set()
        self.remarks: list[str] = []

    def has(self, name: str) -> bool:
        return self._look_up(name)[0]

    def find(self, names: Iterable[str]) -> str | None:
        """The first of these that the row has, even where its cell is empty."""
        return next(filter(self.has, names), None)

    def get(self, *names: str) -> Any:
        """None for a cell that is missing or blank."""
        name = self.find(names)
        return None if name is None or is_blank(cell := self._look_up(name)[1]) else cell

    def take(self, *names: str) -> Any:
        """For cells that hold images, which are too large to keep among the other columns."""
        if name := self.find(names):
            self._taken.add(self._names.get(plain_name(name), name))
        return self.get(*names)

    def text(self, *names: str) -> str:
        if isinstance(cell := self.get(*names), dict | list | bytes):
            raise ValueError(f"`{self.find(names)}` must be text, not a {type(cell).__name__}")
        return "" if cell is None else str(cell).strip()

    def require(self, role: str, names: Iterable[str]) -> str:
        if (name := self.find(names := tuple(names))) is None:
            cause = f"it has no `{names[0]}`, only {', '.join(self.fields)[:300] or 'nothing'}"
            raise NeedsSetting(f"{cause}. Name the column with dataset.columns.{role}")
        return name

    def others(self) -> dict[str, Any]:
        return {name: cell for name, cell in self.fields.items() if name not in self._taken}

    def _look_up(self, name: str) -> tuple[bool, Any]:
        written = name if name in self.fields else self._names.get(plain_name(name))
        if written is not None:
            return True, self.fields[written]
        outer, dot, inner = name.partition(".")
        if dot and isinstance(cell := self._look_up(outer)[1], dict):
            return Row(cell)._look_up(inner)
        return False, None


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell or cell.isspace()
    # pandas fills an empty cell with NaN.
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def shown(value: object) -> str:
    """For a message, which a huge cell must not flood."""
    return text if len(text := repr(value)) <= 80 else f"{text[:77]}..."
