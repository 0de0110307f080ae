"""The replies so far, each written to the disk as it arrives."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from common.files import json_line
from common.serving.chat import Reply


class ReplyCache:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._replies: dict[str, Reply] = {}
        self.subjects: set[str] = set()
        """The questions that any reply is about."""
        content = path.read_bytes() if path.exists() else b""
        self._is_torn = not content.endswith(b"\n") and bool(content)
        checked = TypeAdapter(Reply).validate_python
        for line in content.split(b"\n"):
            # A line that a kill has torn costs one request.
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                self._replies[entry["request"]] = checked(entry["reply"])
                self.subjects.add(entry["question_id"])

    def __len__(self) -> int:
        return len(self._replies)

    def get(self, digest: str) -> Reply | None:
        return self._replies.get(digest)

    def put(self, digest: str, about: str, reply: Reply) -> None:
        line = json_line({"request": digest, "question_id": about, "reply": asdict(reply)})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" * self._is_torn + line)
            file.flush()
            os.fsync(file.fileno())
        self._is_torn = False
        self._replies[digest] = reply
        self.subjects.add(about)
