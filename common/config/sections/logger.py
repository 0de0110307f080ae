"""Where metrics go besides metrics.jsonl."""

from dataclasses import dataclass
from typing import Literal

from common.config.sections.base import Section


@dataclass(frozen=True)
class LoggerConfig(Section):
    name: Literal["local"]
