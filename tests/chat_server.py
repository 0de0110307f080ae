"""An OpenAI-compatible server on loopback, which replies as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from common.faithfulness.verdict import code_of


@dataclass
class Asked:
    path: str
    headers: dict
    body: dict

    @property
    def parts(self):
        content = self.body["messages"][-1]["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @property
    def text(self):
        return self.parts[-1]["text"]

    @property
    def images(self):
        return [part["image_url"]["url"] for part in self.parts[:-1]]


@dataclass
class Sent:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(text, finish_reason="stop", tokens=7, **more):
    message = {"role": "assistant", "content": text, **more}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Sent({"choices": [choice], "usage": {"completion_tokens": tokens}})


def error(status, message):
    """It asks for a retry at once, so that a test need not wait."""
    return Sent({"error": {"message": message}}, status, {"retry-after-ms": "1"})


def verdict(asked, is_sound=True):
    word = "sound" if is_sound else "unsound"
    return completion(f"I checked each step.\nVERDICT {code_of(asked.text)}: {word}")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = Asked(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.asked.append(asked)
        is_known = self.path == "/v1/chat/completions"
        sent = self.server.reply(asked) if is_known else Sent({"detail": "Not Found"}, 404)
        if sent is None:
            return
        is_text = isinstance(sent.body, str)
        content = (sent.body if is_text else json.dumps(sent.body)).encode()
        kind = "text/html" if is_text else "application/json"
        headers = {"Content-Type": kind, "Content-Length": len(content), **sent.headers}
        with suppress(ConnectionError):
            self.send_response(sent.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def chat_server(reply=verdict):
    """`reply(asked)` returns what is sent, or None to hang up. It may wait for `ended`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.reply, server.asked, server.ended = reply, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()
