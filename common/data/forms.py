"""Rows as users bring them: in our own form, or in that of another framework."""

import re
from collections.abc import Sequence
from itertools import count, takewhile
from string import ascii_uppercase as LETTERS
from typing import Any

from common.config.sections.dataset import ColumnsConfig
from common.data.attachments import MAX_REFERENCE_LENGTH, Attachments
from common.data.choices import letter_in, parse_options, unwrap, without_unused
from common.data.images import ImageSource, names_image
from common.data.listed import cut_options, split_options
from common.data.rows import Draft, NeedsSetting, Row, SystemTurn, plain_name, shown
from common.data.wording import as_chat, read_exchange, read_system, without_instructions

CHAT_COLUMNS = ("message", "messages", "prompt")
SYSTEM_COLUMNS = ("system", "system_prompt")
# For each role, the names that are tried in turn.
COLUMNS = {
    "question": ("question", "problem", *CHAT_COLUMNS, "query", "input", "conversations"),
    "options": ("options", "choices", "option"),
    "answer": (
        *("answer", "gold", "ground_truth", "reward_model.ground_truth"),
        *("correct_answer", "label", "solution"),
    ),
    "images": ("images", "image", "image_path", "image_paths"),
    "rationale": ("rationale", "explanation", "solution"),
    "context": ("context", "hint"),
    "id": ("id", "question_id", "index"),
}
# Where each option has a column, the names that those may have.
OPTION_COLUMNS = [LETTERS, [f"op{letter}" for letter in LETTERS]] + [
    [f"{prefix}{label}" for label in labels]
    for prefix in ("option_", "option", "choice_", "choice")
    for labels in (LETTERS, range(100), range(1, 100))
]
MAX_TEXT_LENGTH = 100_000
MAX_GOLD_WORDS = 3
NOT_SHOWN = "and a model is shown only text and images"
# Beside an image, a video's id, name or address only says where the image was taken from.
_MEDIA_COLUMN = re.compile(r"(?:video|audio)s?_?(?:(?:path|file)s?|(id|name|url))?")
_MEDIA_FILE = re.compile(r"\.(?:mp[34]|m4[av]|mov|avi|mkv|webm|wav|flac|ogg|ply|glb)(?=['\]}]*$)")
_EMPTY = re.compile(r"(?i)(?:'\w+':|none|null|nan|n/a|no|false|0(?:\.0)?|\W)*+")
# Inside a sentence, a mark is more likely to be HTML that the question asks about.
_MEDIA_MARK = re.compile(r"(?m)(?:^|(?<=[.?!:>])) ?<(?:video|audio|speech)>|<img>[^<]+</img>")


class Form:
    """Reads the rows of one file, in order. A benchmark changes the parts in which it differs."""

    def __init__(self, columns: ColumnsConfig, attachments: Attachments) -> None:
        self.attachments = attachments
        chosen = ((role, name) for role, name in vars(columns).items() if name is not None)
        self._chosen = {role: (name,) if isinstance(name, str) else name for role, name in chosen}
        self._names = COLUMNS | self._chosen
        self._images_by_index: dict[str, tuple[ImageSource, ...]] = {}

    def is_header(self, names: Sequence[str]) -> bool:
        row = Row(dict.fromkeys(names))
        has_chat = row.find(("messages", "conversations")) and len(set(names) - {""}) > 1
        has_gold = has_chat or row.find(self._names["answer"])
        return bool(has_gold and row.find(self._names["question"]))

    def key(self, row: Row) -> str | None:
        return row.text(*self._names["id"]) or row.key

    def draft(self, row: Row) -> Draft:
        # First, since other rows may need this one's image even if the rest of it is bad.
        images, image_of = self.images(row), _image_of(row)
        if not image_of and (index := row.get("index")) is not None:
            self._images_by_index[str(index).strip()] = images
        text, in_chat, system_turns = self._question(row)
        for role in self._chosen.keys() - {"question", "answer"}:
            row.require(role, names := self._names[role])
            row.remarks += [f"The column `{n}` is missing" for n in names if not row.has(n)]
        gold = row.get(gold_column := row.require("answer", self._names["answer"]))
        if (length := len(text) + len(str(gold))) > MAX_TEXT_LENGTH:
            raise too_long(length)
        text, options, gold = self.choices(row, without_instructions(text), gold)
        text = "\n".join(filter(None, [row.text(*self._names["context"]), text]))
        if not (images and "images" in self._chosen):
            images = self.attachments.read(in_chat) or images
        rationale = self.rationale(row, gold_column) or None
        system = self._system(row, system_turns)
        draft = Draft(text, options, gold, images, rationale, image_of=image_of, system=system)
        if medium := self._medium(row, draft):
            raise ValueError(f"it has a video, a sound or another medium ({medium}), {NOT_SHOWN}")
        return draft

    def images(self, row: Row) -> tuple[ImageSource, ...]:
        cells = [row.take(name) for name in self._names["images"]]
        if "images" not in self._chosen:
            numbered = (f"image_{number}" for number in count(1))
            cells.append([row.take(name) for name in takewhile(row.has, numbered)])
            # The hub's image folders use this name, but others name a document with it.
            cells += filter(names_image, (row.get("file_name"), row.get("file_names")))
            cells = [cell for cell in cells if cell is not None and cell != []][:1]
        return tuple(image for cell in cells for image in self.attachments.read(cell))

    def images_of(self, index: str) -> tuple[ImageSource, ...]:
        """For a draft's `image_of`, once every row has been read."""
        if not (images := self._images_by_index.get(index)):
            raise ValueError(f"its image is that of index {index}, which has none")
        return images

    def choices(self, row: Row, text: str, gold: object) -> tuple[str, tuple[str, ...], object]:
        """The question without its options, the options, and the gold answer to go with them."""
        cell = self._options_cell(row)
        if isinstance(cell, str) and len(cell) > MAX_TEXT_LENGTH:
            raise too_long(len(cell))
        letter = letter_in(unwrap(gold)) if isinstance(gold, str) else None
        if isinstance(cell, str) and (listed := split_options(cell)):
            cell = list(listed.values())
            if letter in listed:
                gold = LETTERS[list(listed).index(letter)]
            elif letter and letter <= max(listed):
                raise ValueError(f"the gold answer {shown(gold)} is a letter that no option has")
        options = parse_options(cell)
        bare, in_text = cut_options(text, within_lines=letter is not None)
        if in_text and options in ((), in_text):
            return bare, _without_nan(in_text, gold), gold
        if not options and letter and re.fullmatch(r"[A-Ha-d]|\([A-Ha-h]\)", unwrap(str(gold))):
            cause = f"the gold answer {shown(gold)} is a letter, but it has no options"
            raise NeedsSetting(f"{cause}. Name their column with dataset.columns.options")
        is_listed = row.get(*self._names["options"]) is not None
        return text, options if is_listed else _without_nan(options, gold), gold

    def rationale(self, row: Row, gold_column: str) -> str:
        if "rationale" in self._chosen:
            return row.text(*self._names["rationale"])
        own = (name for name in self._names["rationale"] if name != gold_column)
        thought = str(row.get(gold_column)).partition("<think>")[2].partition("</think>")[0]
        steps = row.get(*own)
        text = "\n".join(map(str, steps)) if isinstance(steps, list) else str(steps or thought)
        # MMMU writes "?" for an explanation that it withholds.
        return "" if text.strip() == "?" else text.strip()

    def _question(self, row: Row) -> tuple[str, list[object], Sequence[dict[str, Any]] | None]:
        """Also the images of its chat, and the system turns, which are None without a chat."""
        # A chat comes first: a `question` beside it lacks the options and the images.
        column = row.require("question", self._names["question"])
        names = (column,) if "question" in self._chosen else (*CHAT_COLUMNS, column)
        chats = ((name, chat) for name in names if (chat := as_chat(row.get(name))) is not None)
        name, chat = next(chats, (column, None))
        if chat is None:
            return row.text(column), [], None
        row.take(name)
        has_gold = "answer" in self._chosen or row.find(self._names["answer"])
        text, images, reply, dropped, system = read_exchange(chat, wants_reply=not has_gold)
        row.remarks += [f"A turn of the {role[:20]} is dropped from the chat" for role in dropped]
        if reply is not None:
            row.fields = {**row.fields, "answer": reply}
            if len(unwrap(reply).split()) > MAX_GOLD_WORDS:
                row.remarks.append("The assistant's whole reply, with no <answer>, is the gold")
        return text, images, system

    def _system(self, row: Row, turns: Sequence[dict[str, Any]] | None) -> SystemTurn | None:
        """A chat's own comes before a column's. A column that has another role is none."""
        used = {plain_name(name) for names in self._chosen.values() for name in names}
        column = next((name for name in SYSTEM_COLUMNS if name not in used and row.get(name)), "")
        if not (turns or column):
            return None
        lost = "A turn of the system is dropped from the chat"
        if turns is None:
            lost = f"The column `{column}` is not put into the prompt"
        remark = f"{lost} (prompt.row_system=true uses it)"
        try:
            text = read_system(turns or ()) or (column and row.text(column))
            if len(text) > MAX_TEXT_LENGTH:
                raise too_long(len(text))
        except ValueError as error:
            return SystemTurn("", remark, f"its system turn cannot be used: {error}")
        return SystemTurn(text, remark) if text else None

    def _medium(self, row: Row, draft: Draft) -> str | None:
        """What shows that the question is about something that is neither text nor an image."""
        has_images = draft.images or draft.image_of
        for name, cell in row.others().items():
            named = _MEDIA_COLUMN.fullmatch(plain_name(name))
            file = _MEDIA_FILE.search(str(cell)[-9:].lower()) if not has_images else None
            is_medium = named or (file and file[0] not in repr(draft).lower())
            is_source = has_images and named and (named[1] or "images" in self._chosen)
            if is_medium and not is_source and not _EMPTY.fullmatch(str(cell)):
                return f"the column `{name}`"
        return (mark := _MEDIA_MARK.search(draft.text)) and shown(mark[0].strip())

    def _options_cell(self, row: Row) -> object:
        names = self._names["options"]
        if "options" in self._chosen and len(names) > 1:
            return without_unused([row.get(row.require("options", [name])) for name in names])
        if (cell := row.get(*names)) is not None or "options" in self._chosen:
            return cell
        for candidates in OPTION_COLUMNS:
            if len(columns := list(takewhile(row.has, candidates))) > 1:
                return without_unused([row.get(name) for name in columns])
        return None


def too_long(length: int) -> ValueError:
    return ValueError(f"it has {length} characters of text, above the limit of {MAX_TEXT_LENGTH}")


def _without_nan(options: tuple[str, ...], gold: object) -> tuple[str, ...]:
    """pandas prints an unused slot as `nan`. One that is the gold answer was meant."""
    meant = letter_in(written := unwrap(str(gold))) or written
    while options[2:][-1:] == ("nan",) and meant not in ("nan", LETTERS[len(options) - 1]):
        options = options[:-1]
    return options


def _image_of(row: Row) -> str | None:
    cell = row.get("image") if row.has("index") else None
    # By VLMEvalKit's rule a longer cell is base64. One with a dot or a slash is a path.
    pattern = rf"\s*[\w-]{{1,{MAX_REFERENCE_LENGTH}}}\s*"
    is_index = isinstance(cell, str | int) and re.fullmatch(pattern, str(cell))
    return str(cell).strip() if is_index else None
