"""An OpenAI-compatible server: the judge, or the model that `task=eval` asks."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from common.config.sections.base import Section, Text


@dataclass(frozen=True)
class ServerConfig(Section):
    url: Text | None = None
    """Nothing is sent while this is None."""
    model: Text | None = None
    key_variable: Text = "OPENAI_API_KEY"
    """The environment variable that holds the key, which is itself never stored."""
    concurrency: PositiveInt = 8
    retries: NonNegativeInt = 5
    timeout: PositiveFloat = 120.0
    """In seconds, for one try."""
    max_tokens: PositiveInt = 1024
    """Of a judge's reply. A served model has `rollout.max_new_tokens`."""


def server_problems(key: str, server: ServerConfig) -> Iterator[str]:
    if server.url and not server.model:
        yield f"{key}.url needs {key}.model, the name by which the server knows its model."
