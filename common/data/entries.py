"""From a source's records to questions. Every row ends as a question or with a reason."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from string import ascii_uppercase as LETTERS
from typing import Literal

from common.config.sections.dataset import DatasetConfig
from common.data.choices import ambiguous_number, letter_in, parse_gold, position_in, unwrap
from common.data.forms import MAX_TEXT_LENGTH, Form, too_long
from common.data.question import Question, Skipped
from common.data.records import Record
from common.data.rows import Draft, LeftOut, NeedsSetting, Row, SystemTurn, shown
from common.data.wording import settle_marks
from common.errors import UserError
from common.seeding import derive_seed

HOLD_OUT_ONE_IN = 10
MAX_ID_LENGTH = 1000
Spelling = Literal["letter", "text", "either"] | None


@dataclass(frozen=True)
class Entry:
    item: Question | Skipped
    split: str = ""
    """What the row's own `split` cell says."""
    held_out: bool = False
    """Whether it serves for validation, if that has no split of its own."""
    remarks: tuple[str, ...] = ()
    system: SystemTurn | None = None

    def settle_system(self, is_used: bool) -> "Entry":
        """The row's system turn goes into its question, or else into a remark."""
        if self.system is None or isinstance(self.item, Skipped):
            return self
        if not is_used:
            return replace(self, remarks=(self.system.remark, *self.remarks))
        if self.system.fault:
            return self.refused(self.system.fault)
        return replace(self, item=replace(self.item, system=self.system.text))

    def under(self, prefix: str) -> "Entry":
        return replace(self, item=replace(self.item, id=prefix + self.item.id)) if prefix else self

    def refused(self, reason: str) -> "Entry":
        skipped = Skipped(self.item.id, reason, self.item.place, self.item.source)
        return self if isinstance(self.item, Skipped) else Entry(skipped)


@dataclass(frozen=True)
class _Pending:
    record: Record
    """With only the cells that reward functions get, and the id that the row gives itself."""
    split: str
    outcome: Draft | ValueError
    form: Form
    spelling: Spelling = None


def is_held_out(*identity: str) -> bool:
    return derive_seed("hold out", *identity) % HOLD_OUT_ONE_IN == 0


def read_entries(
    records: Iterable[tuple[Record, Form]], name: str, config: DatasetConfig
) -> list[Entry]:
    pending = [_draft(record, form) for record, form in records]
    spellings = {row.spelling for row in pending} if name == "file" else set()
    numbers = {quoted: config.gold_numbers or _numbers(pending, quoted) for quoted in (True, False)}
    entries, seen, unsettled = [], Counter[str](), []
    for number, row in enumerate(pending, start=1):
        record = row.record
        own_id = key = record.key or str(number)
        while seen[own_id]:
            seen[key] += 1
            own_id = f"{key}#{seen[key]}"
        seen[own_id] += 1
        try:
            if isinstance(draft := row.outcome, ValueError):
                raise draft
            if row.spelling == "either" and "text" in spellings:
                draft = _settle_capital(draft, spellings)
            images = row.form.images_of(draft.image_of) if draft.image_of else draft.images
            text, *options = _texts(draft, len(images), name, config)
            gold = _read_gold(draft, numbers[isinstance(draft.gold, str)])
        except ValueError as error:
            is_bad = not isinstance(error, LeftOut)
            skipped = Skipped(own_id, str(error), record.place, name, is_bad)
            entries.append(Entry(skipped, row.split))
            unsettled += [skipped] * isinstance(error, NeedsSetting)
            continue
        asked = own_id, text, tuple(options), gold, images, draft.rationale
        question = Question(*asked, record.fields, name, record.place)
        # Not the row's number: adding or sorting rows must not move a question to the other side.
        content = [text, *options, *(getattr(image, "name", "") for image in images)]
        identity = [own] if (own := draft.family or record.key) else content
        held_out = is_held_out(*identity)
        entries.append(Entry(question, row.split, held_out, record.remarks, draft.system))
    if len(unsettled) > len(entries) / 2:
        count = f"Rows like it: {len(unsettled)} of {len(entries)}."
        raise UserError(f"{unsettled[0].place}: {unsettled[0].reason}. {count}")
    return entries


def _draft(record: Record, form: Form) -> _Pending:
    row, key, split = Row(record.fields, record.key), record.key, ""
    try:
        if record.fault:
            raise ValueError(record.fault)
        split = str(row.get("split") or "").strip().casefold()
        if len(written := form.key(row) or "") > MAX_ID_LENGTH:
            raise ValueError(f"its id is above the limit of {MAX_ID_LENGTH} characters")
        key = written or None
        draft = form.draft(row)
    except ValueError as error:
        # A new one, since the traceback would keep the whole row alive.
        kind = type(error) if isinstance(error, LeftOut | NeedsSetting) else ValueError
        return _Pending(Record(record.place, key=key), split, kind(str(error)), form)
    remarks = tuple(dict.fromkeys([*record.remarks, *row.remarks]))
    kept = Record(record.place, row.others(), key=key, remarks=remarks)
    return _Pending(kept, split, draft, form, _spelling(draft))


def _texts(draft: Draft, images: int, name: str, config: DatasetConfig) -> list[str]:
    """The question and its options, as they will be asked."""
    # Geometry3K is open on the hub and nowhere else, so leaving those out would leave nothing.
    if not (draft.options or config.open_questions or name == "geometry3k"):
        raise LeftOut("it is an open question, and dataset.open_questions is false")
    if config.require_images and not images:
        raise LeftOut("it has no image, and dataset.require_images is true")
    if "" in draft.options:
        raise ValueError(f"option {LETTERS[draft.options.index('')]} is empty")
    texts = [draft.text, *draft.options]
    if (length := len("".join([*texts, draft.rationale or "", str(draft.gold)]))) > MAX_TEXT_LENGTH:
        raise too_long(length)
    # Text that was pasted from a web page or a word processor has no-break spaces.
    texts = settle_marks([t.replace("\xa0", " ") if name == "file" else t for t in texts], images)
    if not texts[0] and not (images and draft.text):
        raise ValueError("its question is empty")
    return texts


def _read_gold(draft: Draft, numbers: str | None) -> str:
    position = position_in(draft.gold, draft.options)
    if position is None and numbers in ("from_0", "from_1") and draft.options:
        position = int(digits) if (digits := str(draft.gold).strip()).isdecimal() else None
    if position is None or numbers == "text":
        return parse_gold(draft.gold if position is None else str(draft.gold), draft.options)
    if numbers is None:
        raise ambiguous_number(draft.gold)
    position -= numbers == "from_1"
    if not 0 <= position < len(draft.options):
        wanted = f"one of {len(draft.options)} options with dataset.gold_numbers={numbers}"
        raise ValueError(f"the gold answer {shown(draft.gold)} is not {wanted}")
    return LETTERS[position]


def _spelling(draft: Draft) -> Spelling:
    """How the gold answer names an option. "C" may be a vitamin as well as the third option."""
    if not draft.options or position_in(draft.gold, draft.options) is not None:
        return None
    try:
        letter = parse_gold(draft.gold, draft.options)
    except ValueError:
        return None
    if letter_in(written := unwrap(str(draft.gold))) != letter:
        return "text"
    if written not in draft.options:
        return "letter"
    return "either" if LETTERS[draft.options.index(written)] != letter else None


def _settle_capital(draft: Draft, spellings: Set[Spelling]) -> Draft:
    if "letter" in spellings:
        cause = f"the gold answer {shown(draft.gold)} is one option's letter and another's text"
        raise ValueError(f"{cause}, and the file has golds of both kinds. Write all as letters")
    return replace(draft, gold=LETTERS[draft.options.index(unwrap(str(draft.gold)))])


def _numbers(rows: Sequence[_Pending], quoted: bool) -> Literal["text"] | None:
    """A small number may be an option's text by chance, so the file's other rows must show it."""
    votes = 0
    for row in rows:
        if isinstance(draft := row.outcome, Draft) and isinstance(draft.gold, str) == quoted:
            is_small = position_in(draft.gold, draft.options) is not None
            votes -= is_small and str(draft.gold).strip() not in draft.options
            votes += row.spelling == "text"
    return "text" if votes > 0 else None
