"""Says what is wrong with a server, and the way out."""

import os
import re
from dataclasses import dataclass

from common.config.sections.server import ServerConfig
from common.errors import UserError
from common.serving.chat import Chat

QUOTE_WIDTH = 300
_UNKNOWN_MODEL = re.compile(
    r"model.{0,200}(not exist|not found)|(unknown|invalid|no such|not a valid) model", re.IGNORECASE
)
_ABOUT_IMAGES = re.compile(
    r"(support|required for) (image|vision)|not (a )?multi-?modal"
    r"|(images?|vision)( \w+){0,3} (not |un)supported",
    re.IGNORECASE,
)


class ServerFailure(UserError):
    """The server cannot be used as it is. The replies that it gave before are saved."""


@dataclass(frozen=True)
class Failures:
    key: str
    """The section of the config, such as `task.judge`."""
    server: ServerConfig
    limit_key: str
    """The setting that gives `max_tokens`."""

    def down(self, cause: str) -> ServerFailure:
        return self._failure(
            f"cannot be reached{self._tries}: {quoted(cause)} Start it, or correct {self.key}.url."
        )

    def no_client(self, cause: str) -> ServerFailure:
        return self._failure(
            f"cannot be asked: {quoted(cause)} Check {self.key}.url, and the variables that name "
            "a proxy or certificates."
        )

    def slow(self) -> ServerFailure:
        return self._failure(
            f"gave no reply within {self.key}.timeout={self.server.timeout:g} seconds"
            f"{self._tries}. Raise that, or lower {self._setting('concurrency')}."
        )

    def no_completion(self, body: str) -> ServerFailure:
        return self._failure(
            f"sent something that is no chat completion: {quoted(body)} {self._path}"
        )

    def no_images(self, said: str) -> ServerFailure:
        return self._failure(
            f"takes no images for {self._setting('model')}. It says: {quoted(said)} "
            "Name a model that sees images, or start the server so that it accepts them."
        )

    def refuses_all(self, said: str) -> ServerFailure:
        return self._failure(
            f"refuses even a request of a few words. It says: {quoted(said)} "
            f"Check {self._setting('model')} and {self.limit_key}."
        )

    def of_status(self, status: int, said: str, chat: Chat, has_images: bool) -> ServerFailure:
        says = f"It says: {quoted(said)}"
        if status in (401, 403):
            # Some servers quote a part of the key, which cannot be found and hidden.
            return self._failure(f"denies access (HTTP {status}). {self._key_advice}")
        if status in (402, 429):
            return self._failure(
                f"limits the rate or the amount of requests (HTTP {status}). {says} Lower "
                f"{self._setting('concurrency')}, raise {self._setting('retries')}, or check "
                "your quota."
            )
        if 300 <= status < 400:
            return self._failure(
                f"redirects to {quoted(said)} Nothing is sent to an address that you did not "
                f"name, so correct {self.key}.url."
            )
        if is_unknown_model(said):
            return self._failure(
                f"does not know {self._setting('model')}. {says} Choose one of those listed at "
                f"{str(self.server.url).rstrip('/')}/models."
            )
        if has_images and _ABOUT_IMAGES.search(said):
            return self.no_images(said)
        if status in (404, 405):
            return self._failure(f"has no chat completions there (HTTP {status}). {self._path}")
        way_out = f" If it always fails on {chat.about}, put that question in dataset.leave_out."
        return self._failure(
            f"failed with HTTP {status}{self._tries}. {says} Its log should say why."
            f"{'' if chat.is_dispensable else way_out}"
        )

    def _failure(self, what: str) -> ServerFailure:
        return ServerFailure(f"The server at {self._setting('url')} {what}")

    def _setting(self, name: str) -> str:
        return f"{self.key}.{name}={getattr(self.server, name)}"

    @property
    def _tries(self) -> str:
        return f" in {self.server.retries + 1} tries" * (self.server.retries > 0)

    @property
    def _path(self) -> str:
        url = str(self.server.url).rstrip("/").removesuffix("/chat/completions")
        mended = url if url.endswith("/v1") else f"{url}/v1"
        if mended == str(self.server.url).rstrip("/"):
            return f"Check that {self.key}.url names an OpenAI-compatible server."
        return f"Most such addresses end in /v1, so try {self.key}.url={mended}"

    @property
    def _key_advice(self) -> str:
        name = self.server.key_variable
        if os.environ.get(name, "").strip():
            mend = f"Check that the key in the variable {name} may use {self._setting('model')}"
        else:
            mend = f"The variable {name} is not set. Put the server's key in it"
        return f"{mend}, or name another variable with {self.key}.key_variable."


def is_unknown_model(said: str) -> bool:
    return bool(_UNKNOWN_MODEL.search(said))


def quoted(text: str) -> str:
    """It ends a sentence."""
    line = " ".join(text.split())
    shown = line[:QUOTE_WIDTH] + "..." * (len(line) > QUOTE_WIDTH)
    return f'"{shown}"' + "." * (not shown.endswith((".", "!", "?")))
