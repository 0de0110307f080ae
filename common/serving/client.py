"""Puts many requests to a server, a few at a time, and keeps each reply as it arrives."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from PIL.Image import Image

from common.config.sections.server import ServerConfig, server_problems
from common.console import say
from common.data.images import ImageSource, load_image
from common.errors import UserError
from common.models.codec import load_images
from common.serving.cache import ReplyCache
from common.serving.chat import Chat, Reply, digest_request
from common.serving.failures import Failures, ServerFailure

if TYPE_CHECKING:
    from common.serving.connection import Connection

__all__ = ["Client", "ServerFailure"]

PATIENCE_SECONDS = 60
Result = TypeVar("Result")


class _Arrival(NamedTuple):
    number: int
    digest: str
    reply: Reply
    is_new: bool


class Client:
    def __init__(
        self, key: str, server: ServerConfig, cache: Path, max_pixels: int, limit_key: str
    ) -> None:
        """`key` names the server's section of the config, and `limit_key` its `max_tokens`."""
        if not server.url:
            raise UserError(f"{key}.url is not set, and nothing is sent unless it names a server.")
        if problems := list(server_problems(key, server)):
            raise UserError("\n".join(problems))
        self._server, self._max_pixels = server, max_pixels
        self._failures = Failures(key, server, limit_key)
        self.cache = ReplyCache(cache)
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def close(self) -> None:
        """It also ends the retries of the requests that Ctrl-C has left behind."""
        if self._connection:
            self._connection.close()

    def replies(
        self, chats: Sequence[Chat], is_usable: Callable[[Chat, Reply], bool] = lambda *_: True
    ) -> Iterator[tuple[int, Reply]]:
        """Each chat's position and its reply, once that is saved. They come in any order.

        A refused request is not saved, and one whose saved reply is not usable is sent again,
        so that the same command gains from a server that has been mended.
        """

        def fetch(number: int) -> _Arrival:
            chat = chats[number]
            images = self._images_of(chat)
            digest = digest_request(str(self._server.model), chat, images)
            if (saved := self.cache.get(digest)) and is_usable(chat, saved):
                return _Arrival(number, digest, saved, False)
            return _Arrival(number, digest, self._connect().ask(chat, images), True)

        fetching = _on_threads(fetch, len(chats), self._server.concurrency, self._say_waiting)
        with closing(fetching) as arrivals:
            for number, digest, reply, is_new in arrivals:
                if is_new and not reply.refusal:
                    self.cache.put(digest, chats[number].about, reply)
                yield number, reply

    def count_saved(self, chats: Sequence[Chat], is_usable: Callable[[Chat, Reply], bool]) -> int:
        """Those that an earlier command saved count too, though this one did not reach them."""

        def is_saved(chat: Chat) -> bool:
            digest = digest_request(str(self._server.model), chat, self._images_of(chat))
            return (saved := self.cache.get(digest)) is not None and is_usable(chat, saved)

        return sum(is_saved(chat) for chat in chats if chat.about in self.cache.subjects)

    def load_image(self, source: ImageSource) -> Image:
        return load_image(source, self._max_pixels)

    def _images_of(self, chat: Chat) -> list[Image]:
        return load_images(chat.about, chat.images, self.load_image)

    def _connect(self) -> "Connection":
        with self._lock:
            # The import takes a second, which a command that has all its replies is spared.
            from common.serving.connection import Connection

            self._connection = self._connection or Connection(self._failures)
            return self._connection

    def _say_waiting(self) -> None:
        say(f"Still waiting for {self._server.url}. Ctrl-C stops, and keeps the replies so far.")


def _on_threads(
    work: Callable[[int], Result], count: int, threads: int, on_silence: Callable[[], None]
) -> Generator[Result, None, None]:
    """After an error nothing more is begun, and it is raised when the work in hand has ended.

    An executor would do, but that Python waits for its threads at exit, and so would Ctrl-C.
    """
    waiting = deque(range(count))
    arrived: SimpleQueue[tuple[Result] | Exception | None] = SimpleQueue()

    def serve() -> None:
        try:
            while (number := _take(waiting)) is not None:
                arrived.put((work(number),))
        except Exception as error:
            waiting.clear()
            arrived.put(error)
        finally:
            arrived.put(None)

    running, errors = min(threads, count), []
    try:
        for _ in range(running):
            threading.Thread(target=serve, daemon=True).start()
        while running:
            try:
                item = arrived.get(timeout=PATIENCE_SECONDS)
            except Empty:
                on_silence()
                continue
            if item is None:
                running -= 1
            elif isinstance(item, Exception):
                errors.append(item)
            else:
                yield item[0]
    finally:
        waiting.clear()
    if errors:
        raise errors[0]


def _take(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
