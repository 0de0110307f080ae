"""From a row's image cells to images that are read only when they are asked for."""

import base64
import hashlib
import io
import os
import re
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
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
        weakref.finalize(self, self._file.close)

    def add(self, content: bytes) -> "Embedded":
        try:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            cause = f"The dataset's images cannot be kept in {tempfile.gettempdir()}: {error}"
            raise UserError(f"{cause}. Set TMPDIR to a folder with more room.") from error
        return Embedded(self, offset, len(content), hashlib.sha256(content).hexdigest()[:16])

    def read(self, offset: int, size: int) -> bytes:
        # Threads and forked processes share the file's position, which this does not use.
        return os.pread(self._file.fileno(), size, offset)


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
        if isinstance(cell, str) and (listed := parse_list(cell)) is not None:
            cell = listed
        elif isinstance(cell, str) and len(cell) < MAX_PATH_LENGTH and "://" not in cell:
            cell = _BETWEEN_FILES.split(cell)
        cells = list(filterfalse(is_blank, cell if isinstance(cell, list) else [cell]))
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
        if (text := cell.strip()).startswith("data:"):
            return self._decode(text.partition(",")[2])
        if text.startswith("file://"):
            path = self._locate(text.removeprefix("file://"))
            return path if os.path.isfile(path) else self._locate(unquote(text[7:]))  # noqa: PTH113
        if re.match(r"[A-Za-z][\w+.-]{1,20}://", text):
            way_out = "Download it, and give its path"
            raise ValueError(f"the image {shown(text)} is a URL, which is never fetched. {way_out}")
        is_name = len(text) <= MAX_REFERENCE_LENGTH or "." in text
        is_name = is_name or (len(text) < MAX_PATH_LENGTH and os.path.isfile(self._locate(text)))  # noqa: PTH113
        return self._locate(text) if is_name else self._decode(text)

    def _decode(self, text: str) -> Embedded:
        try:
            return self._spool.add(base64.b64decode("".join(text.split()), validate=True))
        except ValueError:
            raise ValueError(f"the image {shown(text)} is neither a file nor base64") from None

    def _locate(self, name: str) -> Path:
        """A missing file is reported when the questions are tried, if the model needs it."""
        if len(name) > MAX_PATH_LENGTH:
            raise ValueError(f"the image {shown(name)} is too long for a path")
        # These two, unlike pathlib's, raise nothing for an unknown user or an impossible name.
        name = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
        paths = (folder / name for folder in self._folders)
        return next(filter(os.path.isfile, paths), None) or self._folders[0] / name
