"""An OpenAI-compatible server: the judge, or the model that `task=eval` asks."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from common.config.sections.base import Section, Text

EXAMPLE_URL = "http://localhost:8000/v1"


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
    """They repeat neither the address nor the variable's name, since either may hold a key."""
    if server.url and (fault := _fault_in(server.url)):
        yield f"{key}.url {fault.format(key=key)}"
    if not server.key_variable.isidentifier():
        yield (
            f"{key}.key_variable must be the name of an environment variable, such as "
            "OPENAI_API_KEY, and not the key itself."
        )
    if server.model and not server.url:
        yield f"{key}.model={server.model} needs {key}.url, such as {EXAMPLE_URL}."
    if server.url and not server.model:
        yield f"{key}.url needs {key}.model, the name by which the server knows its model."


def _fault_in(url: str) -> str | None:
    if any(mark in url for mark in "@?#"):
        return (
            "holds a user, a password or a query, which would be stored with the run. Give the "
            "plain address, and put the key in the variable that {key}.key_variable names."
        )
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or " " in url or not url.isprintable():
        return f"must be an address that begins with http:// or https://, such as {EXAMPLE_URL}."
    return None
