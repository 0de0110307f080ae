"""From a row's image cells to images that are read only when they are asked for."""

import base64
import binascii
import hashlib
import io
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from PIL import Image

from common.data.choices import parse_list
from common.data.images import ImageSource, open_image
from common.data.records import MAX_ROW_SIZE, TOO_LARGE
from common.data.rows import is_blank, shown
from common.errors import UserError

MAX_IMAGES = 32
MAX_PATH_LENGTH = 4096
MAX_REFERENCE_LENGTH = 64
_IMAGE_KEYS = ("bytes", "path", "url", "image", "image_url", "image_path")
_BETWEEN_FILES = re.compile(r"(?:(?<=\.\w{3})|(?<=\.\w{4}))[;|,\n]\s*")


class Spool:
    """Keeps embedded images in a temporary file, so that a dataset need not fit in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, content: bytes) -> "Embedded":
        try:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(content)
        except OSError as error:
            raise UserError(
                f"The dataset's images cannot be kept in {tempfile.gettempdir()}: {error}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        return Embedded(self, offset, len(content), hashlib.sha256(content).hexdigest()[:16])

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


@dataclass(frozen=True, slots=True)
class Embedded:
    spool: Spool
    offset: int
    size: int
    name: str
    """A digest of its bytes."""

    def __call__(self) -> Image.Image:
        return open_image(io.BytesIO(self.spool.read(self.offset, self.size)))


class Attachments:
    def __init__(self, folders: Sequence[Path]) -> None:
        """A relative path is looked for in each of the folders in turn."""
        self._folders = [folder.absolute() for folder in folders]
        self._spool = Spool()

    def read(self, cell: object) -> tuple[ImageSource, ...]:
        if isinstance(cell, str):
            listed = parse_list(cell)
            is_short = len(cell) < MAX_PATH_LENGTH and "://" not in cell
            cell = (
                listed if listed is not None else _BETWEEN_FILES.split(cell) if is_short else cell
            )
        cells = [
            item for item in (cell if isinstance(cell, list) else [cell]) if not is_blank(item)
        ]
        if len(cells) > MAX_IMAGES:
            raise ValueError(f"it has {len(cells)} images, above the limit of {MAX_IMAGES}")
        return tuple(image for item in cells if (image := self._read_one(item)) is not None)

    def _read_one(self, cell: object) -> ImageSource | None:
        while isinstance(cell, dict) and (keys := [key for key in _IMAGE_KEYS if key in cell]):
            cell = next((cell[key] for key in keys if cell[key]), None)
        if cell is None:
            return None
        if not isinstance(cell, str | bytes):
            raise ValueError(f"the image {shown(cell)} is neither a path nor a file's bytes")
        if len(cell) > MAX_ROW_SIZE:
            raise ValueError(TOO_LARGE)
        if isinstance(cell, bytes):
            return self._spool.add(cell)
        text = cell.strip()
        if text.startswith("data:"):
            return self._decode(text.partition(",")[2])
        if text.startswith("file://"):
            path = self._locate(text.removeprefix("file://"))
            return path if os.path.isfile(path) else self._locate(unquote(text[7:]))  # noqa: PTH113
        if re.match(r"[A-Za-z][\w+.-]{1,20}://", text):
            raise ValueError(
                f"the image {shown(text)} is a URL, and those are never fetched. "
                "Download it, and give its path"
            )
        if len(text) > MAX_REFERENCE_LENGTH and "." not in text:
            is_file = len(text) < MAX_PATH_LENGTH and os.path.isfile(self._locate(text))  # noqa: PTH113
            if not is_file:
                return self._decode(text)
        return self._locate(text)

    def _decode(self, text: str) -> Embedded:
        try:
            return self._spool.add(base64.b64decode("".join(text.split()), validate=True))
        except (binascii.Error, ValueError):
            raise ValueError(f"the image {shown(text)} is neither a file nor base64") from None

    def _locate(self, name: str) -> Path:
        """A missing file is reported when the questions are tried, if the model needs it."""
        if len(name) > MAX_PATH_LENGTH:
            raise ValueError(f"the image {shown(name)} is too long for a path")
        # These two, unlike pathlib's, raise nothing for an unknown user or an impossible name.
        name = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
        paths = (folder / name for folder in self._folders)
        return next(filter(os.path.isfile, paths), None) or self._folders[0] / name
