"""The folder from which vLLM builds its model and processor. It holds no weights.

Its path is part of the key under which vLLM keeps what it compiles, so it is named by its content.
"""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from common.caches import cache_folder
from common.console import warn
from common.files import write_bytes
from common.models.loading import save_without_weights
from common.models.policy import Policy

# These record how a model was loaded, which differs between a hub model and its checkpoints.
LOADING_KEYS = frozenset({"_name_or_path", "is_local", "local_files_only"})


@contextmanager
def model_folder(policy: Policy) -> Iterator[Path]:
    """In the cache. Where that cannot be written, a temporary folder that lasts for the context."""
    with tempfile.TemporaryDirectory(prefix="faithful-rl-vllm-") as temporary:
        fresh = Path(temporary)
        save_without_weights(policy, fresh)
        files = {
            file.relative_to(fresh).as_posix(): _content(file)
            for file in sorted(fresh.rglob("*"))
            if file.is_file()
        }
        folder = cache_folder("vllm") / _key(files)
        try:
            _fill(folder, files)
        except OSError as error:
            warn(f"vLLM will compile anew in every run: {error}. Set HF_HOME to a writable folder.")
            folder = fresh
        yield folder


def _content(file: Path) -> bytes:
    if file.name not in ("config.json", "tokenizer_config.json"):
        return file.read_bytes()

    def settled(settings: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if key not in LOADING_KEYS}

    settings = json.loads(file.read_bytes(), object_hook=settled)
    return json.dumps(settings, indent=2, sort_keys=True).encode()


def _key(files: Mapping[str, bytes]) -> str:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:16]


def _fill(folder: Path, files: Mapping[str, bytes]) -> None:
    """A file that is right is left alone, since another job may be reading it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        for name, content in files.items():
            file = folder / name
            if not file.is_file() or file.read_bytes() != content:
                file.parent.mkdir(parents=True, exist_ok=True)
                write_bytes(file, content)
