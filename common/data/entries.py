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
from common.data.rows import Draft, LeftOut, NeedsSetting, Row, shown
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

    def under(self, prefix: str) -> "Entry":
        return replace(self, item=replace(self.item, id=prefix + self.item.id)) if prefix else self

    def refused(self, reason: str) -> "Entry":
        if isinstance(item := self.item, Skipped):
            return self
        return Entry(Skipped(item.id, reason, item.place, item.source))


@dataclass(frozen=True)
class _Pending:
    place: str
    key: str | None
    split: str
    columns: dict[str, object]
    outcome: Draft | ValueError
    form: Form
    spelling: Spelling = None
    remarks: tuple[str, ...] = ()


def is_held_out(*identity: str) -> bool:
    return derive_seed("hold out", *identity) % HOLD_OUT_ONE_IN == 0


def read_entries(
    records: Iterable[tuple[Record, Form]], name: str, config: DatasetConfig
) -> list[Entry]:
    pending = [_draft(record, form) for record, form in records]
    spellings = {row.spelling for row in pending} if name == "file" else set()
    as_text = {kind: _numbers_are_text(pending, kind) for kind in (True, False)}
    entries, seen, unsettled = [], Counter[str](), []
    for number, row in enumerate(pending, start=1):
        question_id = key = row.key or str(number)
        while seen[question_id]:
            seen[key] += 1
            question_id = f"{key}#{seen[key]}"
        seen[question_id] += 1
        try:
            if isinstance(draft := row.outcome, ValueError):
                raise draft
            if row.spelling == "either":
                draft = _settle_capital(draft, spellings)
            is_text = as_text[isinstance(draft.gold, str)]
            numbers = config.gold_numbers or ("text" if is_text else None)
            question = _finish(draft, row, question_id, name, numbers, config)
        except ValueError as error:
            skipped = Skipped(
                question_id, str(error), row.place, name, not isinstance(error, LeftOut)
            )
            entries.append(Entry(skipped, row.split))
            if isinstance(error, NeedsSetting):
                unsettled.append(skipped)
        else:
            entries.append(
                Entry(
                    question, row.split, is_held_out(*_identity(draft, row, question)), row.remarks
                )
            )
    if len(unsettled) > len(entries) / 2:
        raise UserError(
            f"{unsettled[0].place}: {unsettled[0].reason}. "
            f"Rows like it: {len(unsettled)} of {len(entries)}."
        )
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
        return _Pending(record.place, key, split, {}, kind(str(error)), form)
    remarks = tuple(dict.fromkeys([*record.remarks, *row.remarks]))
    return _Pending(record.place, key, split, row.others(), draft, form, _spelling(draft), remarks)


def _finish(
    draft: Draft,
    row: _Pending,
    question_id: str,
    name: str,
    numbers: str | None,
    config: DatasetConfig,
) -> Question:
    # Geometry3K is open on the hub and nowhere else, so leaving those out would leave nothing.
    if not (draft.options or config.open_questions or name == "geometry3k"):
        raise LeftOut("it is an open question, and dataset.open_questions is false")
    images = row.form.images_of(draft.image_of) if draft.image_of else draft.images
    if config.require_images and not images:
        raise LeftOut("it has no image, and dataset.require_images is true")
    if "" in draft.options:
        raise ValueError(f"option {LETTERS[draft.options.index('')]} is empty")
    texts = [draft.text, *draft.options]
    length = sum(map(len, texts)) + len(draft.rationale or "") + len(str(draft.gold))
    if length > MAX_TEXT_LENGTH:
        raise too_long(length)
    if name == "file":
        # Text that was pasted from a web page or a word processor has no-break spaces.
        texts = [text.replace("\xa0", " ") for text in texts]
    text, *options = settle_marks(texts, len(images))
    if not text and not (images and draft.text):
        raise ValueError("its question is empty")
    gold = _read_gold(draft, numbers)
    return Question(
        question_id,
        text,
        tuple(options),
        gold,
        images,
        draft.rationale,
        row.columns,
        name,
        row.place,
    )


def _read_gold(draft: Draft, numbers: str | None) -> str:
    position = position_in(draft.gold, draft.options)
    if position is None and numbers in ("from_0", "from_1") and draft.options:
        position = int(digits) if (digits := str(draft.gold).strip()).isdecimal() else None
    if position is None:
        return parse_gold(draft.gold, draft.options)
    if numbers is None:
        raise ambiguous_number(draft.gold)
    if numbers == "text":
        return parse_gold(str(draft.gold), draft.options)
    position -= numbers == "from_1"
    if not 0 <= position < len(draft.options):
        raise ValueError(
            f"the gold answer {shown(draft.gold)} is not one of {len(draft.options)} options "
            f"with dataset.gold_numbers={numbers}"
        )
    return LETTERS[position]


def _spelling(draft: Draft) -> Spelling:
    """How the gold answer names an option. "C" may be a vitamin as well as the third option."""
    if not draft.options or position_in(draft.gold, draft.options) is not None:
        return None
    try:
        letter = parse_gold(draft.gold, draft.options)
    except ValueError:
        return None
    written = unwrap(str(draft.gold))
    if letter_in(written) != letter:
        return "text"
    if written not in draft.options:
        return "letter"
    return "either" if LETTERS[draft.options.index(written)] != letter else None


def _settle_capital(draft: Draft, spellings: Set[Spelling]) -> Draft:
    if "text" not in spellings:
        return draft
    if "letter" in spellings:
        raise ValueError(
            f"the gold answer {shown(draft.gold)} is one option's letter and another's text, and "
            "the file has golds of both kinds. Write them all as letters"
        )
    return replace(draft, gold=LETTERS[draft.options.index(unwrap(str(draft.gold)))])


def _numbers_are_text(rows: Sequence[_Pending], quoted: bool) -> bool:
    """A small number may be an option's text by chance, so the file's other rows must show it."""
    votes = 0
    for row in rows:
        if isinstance(draft := row.outcome, ValueError):
            continue
        if not draft.options or isinstance(draft.gold, str) != quoted:
            continue
        if position_in(draft.gold, draft.options) is not None:
            votes -= str(draft.gold).strip() not in draft.options
        else:
            votes += row.spelling == "text"
    return votes > 0


def _identity(draft: Draft, row: _Pending, question: Question) -> list[str]:
    """Not the row's number: adding or sorting rows must not move a question to the other side."""
    if own := draft.family or row.key:
        return [own]
    return [question.text, *question.options, *(getattr(i, "name", "") for i in question.images)]
