"""Keeps the exemplars' embeddings on disk, since they are most of the time that fitting takes."""

import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from common.caches import cache_folder
from common.files import write_bytes
from common.formats import FORMAT_VERSION
from rlrr.encoder import Embeddings, Encoder


def cached_embeddings(texts: Sequence[str], encoder: Encoder) -> Embeddings:
    """A file that is damaged, stale or cannot be written only costs the time to embed again."""
    key = hashlib.sha256(json.dumps([encoder.name, *texts]).encode()).hexdigest()
    path = cache_folder("exemplars") / f"{key[:32]}.npz"
    with (
        suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as stored,
    ):
        embeddings: Embeddings = stored["embeddings"]
        # The weights behind a name can change, as when a folder is trained further.
        is_current = np.allclose(embeddings[:4], encoder.embed(texts[:4]), atol=1e-4)
        if is_current and stored["format_version"] == FORMAT_VERSION:
            return embeddings
    embeddings = encoder.embed(texts)
    content = io.BytesIO()
    np.savez(content, format_version=FORMAT_VERSION, embeddings=embeddings)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / "lock"):
            write_bytes(path, content.getvalue())
    return embeddings
