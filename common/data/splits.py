"""Which rows of one dataset are trained on, validated on and evaluated on."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from common.config.sections.dataset import DatasetConfig, ShapesSplit
from common.data.benchmarks import BENCHMARKS
from common.data.entries import Entry, is_held_out
from common.data.layout import standard_split
from common.data.oddities import find_oddities
from common.data.shapes import read_shapes
from common.data.sources import Source, open_source
from common.errors import UserError

SPLITS_SHOWN = 12
ValidationKind = Literal["held_out", "validation"]


@dataclass
class Part:
    """One dataset of those that a config names. Its notes are for the user to read."""

    name: str
    config: DatasetConfig
    source: Source
    notes: list[str] = field(default_factory=list)
    splits_read: set[str | None] = field(default_factory=set)
    row_system: bool = False

    @classmethod
    def open(
        cls, name: str, path: Path | None, config: DatasetConfig, row_system: bool = False
    ) -> "Part":
        splits = {split: partial(_shapes, config, split) for split in get_args(ShapesSplit)}
        source = Source(name, splits) if name == "shapes" else open_source(name, path, config)
        return cls(name, config, source, row_system=row_system)

    @property
    def test_split(self) -> str:
        return "test" if self.name == "shapes" else BENCHMARKS[self.name].test_split

    def main_split(self, trains: bool) -> str | None:
        """None stands for all the rows of a file."""
        where, splits, chosen = self.source.where, self.source.splits, self.config.split
        # A benchmark's one file is whichever split the user chose it for.
        is_train = trains and standard_split(chosen or "") == "train"
        if not splits and (self.name != "file" or chosen is None or is_train):
            return None
        if chosen is not None:
            return self._require(chosen)
        wanted = "train" if trains else self.test_split
        if self.name == "file" and len(splits) > 1:
            split = self.find(wanted) or self._instead_of(wanted)
            if self.source.whole or not self.find(wanted):
                choice = f"Reading {split or 'them all'}; dataset.split chooses."
                self.notes.append(f"{where} has the splits {self._listed()}. {choice}")
            return split
        if self.find(wanted) or self.config.name == "scs_mix":
            return self._require(wanted)
        split = next(iter(splits)) if len(splits) == 1 else self._require(self.test_split)
        self.notes.append(f"{where} has no split {wanted}, so {split} is read.")
        return split

    def _instead_of(self, wanted: str) -> str | None:
        """For a user's own splits, where a guess must not mix training rows with the others."""
        has_train, validation = self.find("train"), self.find("validation")
        if has_train and validation:
            return validation
        would_mix = (validation or self.find("test")) if wanted == "train" else has_train
        return self._require(wanted) if would_mix or not self.source.whole else None

    def evaluation(self) -> list[Entry]:
        """For a user's own data, `validation` names whichever rows training validates on."""
        if self.config.evaluates_validation and self.config.validation_path is not None:
            return self._own_validation(None) or []
        if not self.config.evaluates_validation or self.find("validation"):
            return self.read(self.main_split(trains=False))
        split = replace(self, config=replace(self.config, split=None)).main_split(trains=True)
        own = self._own_validation(split)
        return _held_out(self.read(split)) if own is None else own

    def validation(
        self, main_split: str | None, main_rows: list[Entry]
    ) -> tuple[list[Entry], ValidationKind]:
        own = self._own_validation(main_split)
        return (_held_out(main_rows), "held_out") if own is None else (own, "validation")

    def _own_validation(self, main_split: str | None) -> list[Entry] | None:
        if (second := self.config.validation_path) is not None:
            source = open_source("file", Path(second).expanduser(), self.config)
            entries = [entry.settle_system(self.row_system) for entry in source.whole or []]
            self.notes += find_oddities("file", source, source.where, entries)
            return [entry.under("validation/") for entry in entries]
        wanted = self.config.validation_split
        is_optional = wanted and wanted.casefold() == "validation"
        if wanted is None or (is_optional and not (main_split and self.find(wanted))):
            return None
        split = self._require(wanted, "dataset.validation_split")
        return None if split == main_split else self.read(split, beside_main=True)

    def unused_test(self) -> list[Entry]:
        """The rows of the test split, unless they have been read for training or validation."""
        split = self.find(self.test_split)
        is_unused = split is not None and not self.splits_read & {split, None}
        return self.read(split, beside_main=True) if is_unused else []

    def read(self, split: str | None, beside_main: bool = False) -> list[Entry]:
        self.splits_read.add(split)
        entries = self.source.whole or [] if split is None else self.source.splits[split]()
        entries = [entry.settle_system(self.row_system) for entry in entries]
        # The user's own ids stay as they are, as far as they can be unique.
        own = {"shapes": "", "file": f"{split}/" if beside_main else ""}
        prefix = own.get(self.name, f"{self.name}/{split or Path(self.source.where).stem}/")
        self.notes += find_oddities(self.name, self.source, split, entries)
        return [entry.under(prefix) for entry in entries]

    def find(self, split: str) -> str | None:
        """The name as it is written, or else another spelling, or else a split of the same use."""
        standard, names = standard_split(split), self.source.splits
        stand_in = {"validation": "dev", "dev": "validation", "test": self.test_split}.get(standard)
        found = [name for name in names if name.casefold() == split.casefold()]
        for wanted in (standard, stand_in):
            found += [name for name in names if standard_split(name) == wanted]
        return next(iter(found), None)

    def _require(self, split: str, key: str = "dataset.split") -> str:
        if (found := self.find(split)) is not None:
            return found
        if not self.source.splits:
            raise UserError(f"{self.source.where} has no splits. Leave out {key}={split}.")
        cause = f"{self.source.where} has no split {split}, only {self._listed()}"
        raise UserError(f"{cause}. Choose with {key}, or give the path of one file.")

    def _listed(self) -> str:
        names = list(self.source.splits)
        return ", ".join(names[:SPLITS_SHOWN]) + ", ..." * (len(names) > SPLITS_SHOWN)


def _held_out(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.held_out]


def _shapes(config: DatasetConfig, split: str) -> list[Entry]:
    return [Entry(asked, split, is_held_out(asked.id)) for asked in read_shapes(config, split)]
