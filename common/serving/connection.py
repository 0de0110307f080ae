"""One request at a time, from any thread. The `openai` package does the retries."""

import json
import os
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import openai
from PIL import Image

from common.config.sections.server import ServerConfig
from common.console import warn
from common.errors import UserError
from common.serving.chat import Chat, Reply, data_url, messages_of, read_completion
from common.serving.failures import Failures, is_unknown_model

CONNECT_SECONDS = 10.0
# A shorter key, such as vLLM's EMPTY, could be a word of an honest reply.
SHORTEST_SECRET = 8
HIDDEN = "[key]"
# The package fills these from the environment, whichever server is asked.
_OF_ANOTHER_ACCOUNT = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
_BAD_REQUEST = (400, 413, 415, 422, 451)
# Some content filters answer as if the key were at fault.
_OF_CONTENT = (*_BAD_REQUEST, 403)
_CRASH = 500
_UNSUPPORTED = re.compile(
    r"unsupported|not supported|not support|unrecognized|unknown|not permitted|deprecated",
    re.IGNORECASE,
)


class Connection:
    def __init__(self, failures: Failures) -> None:
        self._failures, self._server = failures, failures.server
        self._secret = _read_key(failures.key, self._server)
        try:
            self._client = _open(self._server)
        # An odd host, a proxy of an unknown kind and a missing certificate each have their own.
        except Exception as error:
            raise failures.no_client(str(error)) from None
        self._rejected: set[str] = set()
        self._lock = threading.Lock()

    def close(self) -> None:
        self._client.close()

    def ask(self, chat: Chat, images: Sequence[Image.Image]) -> Reply:
        reply = self._send(chat, images, _OF_CONTENT + (_CRASH,) * chat.is_dispensable)
        if reply.refusal:
            self._try_harmless(chat, bool(images))
        return reply

    def _try_harmless(self, refused: Chat, has_images: bool) -> None:
        """A status does not tell a request that is too long from a server that takes none.

        It is tried after each refusal, since credit can run out at any time.
        """
        harmless = replace(refused, text="Reply with the word yes.")
        blank = [Image.new("RGB", (224, 224), "white")] * has_images
        if not (said := self._send(harmless, blank, _BAD_REQUEST).refusal):
            return
        if has_images and not self._send(harmless, [], _BAD_REQUEST).refusal:
            raise self._failures.no_images(said)
        raise self._failures.refuses_all(said)

    def _send(self, chat: Chat, images: Sequence[Image.Image], refusals: Sequence[int]) -> Reply:
        """Any status but those of `refusals` is the server's failure."""
        settings = self._accepted(chat.settings)
        try:
            body = self._post(messages_of(chat, images, data_url), settings)
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            if isinstance(error, openai.APITimeoutError) and "Connect" not in type(cause).__name__:
                raise self._failures.slow() from None
            raise self._failures.down(self._hide(str(cause) or type(cause).__name__)) from None
        except openai.APIStatusError as error:
            status, said = error.status_code, self._hide(_complaint(error))
        else:
            return self._read(body)
        if status not in refusals or is_unknown_model(said):
            raise self._failures.of_status(status, said, chat, bool(images))
        if self._drop_rejected(chat.settings.keys() & settings.keys(), said):
            return self._send(chat, images, refusals)
        return Reply(refusal=said or f"HTTP {status}")

    def _post(self, messages: Any, settings: Mapping[str, object]) -> str:
        """The body is read here, since the package takes any text for a completion."""
        authorization = f"Bearer {self._secret}" if self._secret else openai.omit
        response = self._client.chat.completions.with_raw_response.create(
            model=str(self._server.model),
            messages=messages,
            extra_body=dict(settings),
            extra_headers={"Authorization": authorization, **_OF_ANOTHER_ACCOUNT},
        )
        return response.http_response.text

    def _read(self, body: str) -> Reply:
        try:
            parsed = json.loads(body)
        except (ValueError, RecursionError):
            raise self._failures.no_completion(self._hide(body)) from None
        if (reply := read_completion(parsed)) is None:
            raise self._failures.no_completion(self._hide(json.dumps(parsed)))
        reply = replace(reply, refusal=self._hide(reply.refusal))
        if len(self._secret) < SHORTEST_SECRET:
            return reply
        return replace(reply, text=self._hide(reply.text), thinking=self._hide(reply.thinking))

    def _accepted(self, settings: Mapping[str, object]) -> dict[str, object]:
        rejected = self._rejected.copy()
        accepted = {name: value for name, value in settings.items() if name not in rejected}
        if "max_tokens" in rejected & settings.keys():
            accepted["max_completion_tokens"] = settings["max_tokens"]
        return accepted

    def _drop_rejected(self, sent: set[str], said: str) -> bool:
        """Whether the server objects to one of these settings as such."""
        named = {name for name in sent if re.search(rf"\b{name}\b", said)}
        if not (named and _UNSUPPORTED.search(said)):
            return False
        with self._lock:
            for name in sorted(named - self._rejected - {"max_tokens"}):
                warn(f"{self._server.model} does not take `{name}`, so the server chooses its own.")
            self._rejected |= named
        return True

    def _hide(self, text: str) -> str:
        if len(self._secret) >= SHORTEST_SECRET:
            return text.replace(self._secret, HIDDEN)
        alone = rf"(?<!\w){re.escape(self._secret)}(?!\w)"
        return re.sub(alone, HIDDEN, text) if self._secret else text


def _open(server: ServerConfig) -> openai.OpenAI:
    """Given None, the package would take an address and a key of its own choosing."""
    return openai.OpenAI(
        base_url=str(server.url),
        api_key="unused",
        max_retries=server.retries,
        timeout=openai.Timeout(server.timeout, connect=min(server.timeout, CONNECT_SECONDS)),
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def _read_key(key: str, server: ServerConfig) -> str:
    secret = os.environ.get(server.key_variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise UserError(
            f"The variable that {key}.key_variable={server.key_variable} names holds a line break "
            "or a character that no key has. Set it to the key alone."
        )
    return secret


def _complaint(error: openai.APIStatusError) -> str:
    if error.response.is_redirect:
        return str(error.response.headers.get("location", ""))
    body = error.body
    if isinstance(body, Mapping) and isinstance(body.get("message"), str):
        return str(body["message"])
    return body if isinstance(body, str) else json.dumps(body)
