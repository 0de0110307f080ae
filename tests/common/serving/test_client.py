import base64
import io
import json
import socket
import threading
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from common.config.sections.server import ServerConfig, server_problems
from common.errors import UserError
from common.serving import client as client_module
from common.serving.chat import Chat, Reply, read_completion
from common.serving.client import Client, ServerFailure
from tests.chat_server import Sent, chat_server, completion, error

RED, BLUE = (Image.new("RGB", (40, 30), colour) for colour in ("red", "blue"))
SETTINGS = {"max_tokens": 9, "temperature": 0}
CHATS = [Chat(f"q{n}", f"text {n}", (), SETTINGS) for n in range(30)]
PICTURED = [replace(chat, images=(RED,)) for chat in CHATS]
SECRET = "sk-4f/9a2b7c1d0e"


def repeat(asked):
    return completion(f"about {asked.text}")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with chat_server(repeat) as server:
        yield server


@pytest.fixture
def ask(server, tmp_path):
    def ask(chats=CHATS, **changes):
        config = replace(ServerConfig(server.url, "m", concurrency=3, retries=0), **changes)
        client = Client("task.judge", config, tmp_path / "cache", 10_000, "task.judge.max_tokens")
        with closing(client):
            replies = dict(client.replies(chats))
        return [replies[number] for number in range(len(chats))]

    return ask


def test_as_many_requests_are_open_as_concurrency_allows_and_no_more(server, ask):
    together, held, counts = threading.Barrier(3, timeout=60), set(), []

    def reply(asked):
        held.add(asked.text)
        counts.append(len(held))
        together.wait()
        held.remove(asked.text)
        return repeat(asked)

    server.reply = reply
    assert [reply.text for reply in ask()] == [f"about {chat.text}" for chat in CHATS]
    assert max(counts) == 3


def test_a_request_has_the_system_turn_then_the_scaled_images_then_the_text(server, ask):
    ask([Chat("q", "What?", (Image.new("RGB", (400, 100), "red"), BLUE), SETTINGS, "Be brief.")])
    (asked,) = server.asked
    assert asked.body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert asked.body.items() >= (SETTINGS | {"model": "m"}).items() and asked.text == "What?"
    files = [base64.b64decode(url.removeprefix("data:image/png;base64,")) for url in asked.images]
    large, blue = (Image.open(io.BytesIO(file)) for file in files)
    assert large.size == (200, 50) and blue.tobytes() == BLUE.tobytes()


def test_a_reply_is_kept_by_all_that_was_asked_and_not_by_the_address(server, ask):
    chat = PICTURED[0]
    others = [
        replace(chat, **change)
        for change in (
            {"text": "other"},
            {"images": (BLUE,)},
            {"images": ()},
            {"system": "Be brief."},
            {"settings": SETTINGS | {"temperature": 1}},
        )
    ]
    first = ask([chat])
    with chat_server() as moved:
        assert ask([chat], url=moved.url) == first and not moved.asked
    ask([chat, *others])
    ask([chat], model="other")
    assert len(server.asked) == 1 + len(others) + 1


def test_a_torn_or_damaged_line_costs_only_its_own_request(server, ask, tmp_path):
    whole = ask(CHATS[:5])
    first, *middle, last = (tmp_path / "cache").read_bytes().splitlines(keepends=True)
    damaged = first.replace(b'"cut_off": false', b'"cut_off": []')
    (tmp_path / "cache").write_bytes(b"".join([damaged, b"\xff\0\n[]\n", *middle, last[:40]]))
    assert ask(CHATS[:5]) == ask(CHATS[:5]) == whole
    assert len(server.asked) == 5 + 2


FAULTS = {
    "hangs up": (None, r"cannot be reached.*correct task.judge.url"),
    "slow": ("wait", r"no reply within task.judge.timeout=1 seconds.*task.judge.concurrency=3"),
    "rate": (error(429, "Too many"), r"limits the rate.*Too many.*Lower task.judge.concurrency=3"),
    "key": (error(401, "No"), r"OPENAI_API_KEY is not set.*task.judge.key_variable"),
    "model": (error(404, "The model `m` does not exist."), r"not know task.judge.model=m.*/models"),
    "model by 400": (error(400, "Invalid model name"), r"not know task.judge.model=m"),
    "forbidden": (error(403, "No"), r"denies access"),
    "request timeout": (error(408, "Late"), r"failed with HTTP 408.*Late"),
    "broken off": (completion("It is", "abort"), "no chat completion"),
    "gateway": (Sent("<h1>Bad gateway</h1>", 502), r"HTTP 502.*Bad gateway.*dataset.leave_out"),
    "page": (Sent("<html>Sign in</html>"), r"no chat completion.*Sign in.*OpenAI-compatible"),
    "other JSON": (Sent({"status": "ok"}), r'no chat completion.*"status": "ok"'),
    "no choice": (Sent({"choices": []}), "no chat completion"),
    "broken JSON": (Sent('{"choices', 200, {"Content-Type": "application/json"}), "no chat comp"),
    "all refused": (error(400, "Too large"), r"refuses even.*Too large.*task.judge.max_tokens"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_server_is_soon_given_up_and_loses_no_reply(server, ask, fault):
    sent, message = FAULTS[fault]
    answered = []

    def reply(asked):
        if asked.text in [chat.text for chat in CHATS[:10]]:
            answered.append(asked.text)
            return repeat(asked)
        if sent == "wait":
            server.ended.wait()
            return None
        return sent

    server.reply = reply
    ask(CHATS[: 10 if sent == "wait" else 0])
    with pytest.raises(ServerFailure, match=f"task.judge.url={server.url} .*{message}"):
        ask(timeout=1 if sent == "wait" else 60)
    # One from each thread, and the harmless one that each may try after a refusal.
    assert len(server.asked) <= 10 + 2 * 3 and len(answered) == 10
    server.reply, server.asked = repeat, []
    assert [reply.text for reply in ask()] == [f"about {chat.text}" for chat in CHATS]
    assert sorted(asked.text for asked in server.asked) == [chat.text for chat in CHATS[10:]]


def test_a_server_that_is_down_is_named(ask):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ServerFailure, match=r"cannot be reached in 2 tries.*refused.*Start it"):
            ask(url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1", retries=1)


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_fault_is_retried_as_often_as_is_allowed(server, ask, status):
    server.reply = lambda asked: repeat(asked) if len(server.asked) > 4 else error(status, "Later")
    with pytest.raises(ServerFailure, match="Later"):
        ask(CHATS[:1], retries=1)
    assert len(server.asked) == 2
    assert ask(CHATS[:1], retries=2)[0].text == "about text 0"


def test_a_long_silence_is_remarked_on(server, ask, monkeypatch):
    monkeypatch.setattr(client_module, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(client_module, "say", lambda text: said.append(text) or heard.set())
    said, heard = [], threading.Event()
    server.reply = lambda asked: heard.wait(60) and repeat(asked)
    ask(CHATS[:1])
    assert said[0].startswith(f"Still waiting for {server.url}")


@pytest.mark.parametrize("path", ["", "/", "/v1/chat/completions"])
def test_an_address_with_the_wrong_path_is_corrected(server, ask, path):
    with pytest.raises(ServerFailure, match=f"try task.judge.url={server.url}$"):
        ask(url=server.url.removesuffix("/v1") + path)


@pytest.mark.parametrize(
    "sent", [error(400, "Invalid content"), error(500, "image input is not supported")]
)
def test_a_model_that_takes_no_images_is_named(server, ask, sent):
    server.reply = lambda asked: sent if asked.images else repeat(asked)
    with pytest.raises(ServerFailure, match=r"takes no images for task.judge.model=m"):
        ask(PICTURED)
    assert len(server.asked) < 12


@pytest.mark.parametrize(
    "sent",
    [
        error(400, "The image and the text are too long, with 'max_tokens' of 9."),
        Sent("<h1>Too large</h1>", 413),
        error(403, "Your input was flagged."),
        completion(None, "content_filter"),
        completion(None, refusal="I cannot help."),
    ],
)
def test_requests_that_are_refused_for_their_content_block_no_others(server, ask, sent):
    refused = [chat.text for chat in CHATS[:20]]
    server.reply = lambda asked: sent if asked.text in refused else repeat(asked)
    assert [bool(reply.refusal) for reply in ask(PICTURED)] == [True] * 20 + [False] * 10
    assert len(server.asked) == 30 + 20
    server.reply, server.asked = repeat, []
    assert not any(reply.refusal for reply in ask(PICTURED)) and len(server.asked) == 20


def test_credit_that_runs_out_after_a_refusal_is_not_taken_for_more_refusals(server, ask):
    def reply(asked):
        if len(server.asked) > 5:
            return error(400, "Your balance is too low.")
        return error(400, "Too long.") if asked.text == "text 0" else repeat(asked)

    server.reply = reply
    with pytest.raises(ServerFailure, match=r"refuses even.*balance is too low"):
        ask(PICTURED, concurrency=1)


def test_a_proxy_that_cannot_be_used_is_named(ask, monkeypatch):
    monkeypatch.setenv("all_proxy", "gopher://127.0.0.1")
    with pytest.raises(ServerFailure, match=r"cannot be asked.*proxy"):
        ask()


def test_settings_that_a_server_rejects_are_renamed_or_dropped(server, ask, capsys):
    def reply(asked):
        if "max_tokens" in asked.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in asked.body:
            return error(400, "Unsupported value: 'temperature' does not support 0.")
        return completion(str(asked.body["max_completion_tokens"]))

    server.reply = reply
    assert {reply.text for reply in ask()} == {"9"} and len(server.asked) <= 30 + 2 * 3
    assert capsys.readouterr().out.count("does not take `temperature`") == 1
    server.asked = []
    assert ask() and not server.asked


def test_only_the_named_server_and_the_named_key_are_used(server, ask, monkeypatch):
    with chat_server() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        for name in "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID":
            monkeypatch.setenv(name, "for-another-server")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: for-another-server")
        with pytest.raises(UserError, match="nothing is sent"):
            ask(url=None)
        ask(CHATS[:1], key_variable="MY_KEY")
        monkeypatch.setenv("MY_KEY", f"{SECRET}\n")
        ask(CHATS[1:2], key_variable="MY_KEY")
        keys = [asked.headers.get("authorization") for asked in server.asked]
        assert keys == [None, f"Bearer {SECRET}"] and "another" not in repr(server.asked)
        server.reply = lambda asked: Sent("", 307, {"Location": f"{other.url}/chat/completions"})
        with pytest.raises(ServerFailure, match=f"redirects to .{other.url}"):
            ask()
        assert not other.asked


@pytest.mark.parametrize(
    "sent",
    [
        error(401, f"Wrong key {SECRET[:9]}***"),
        error(429, f"{'.' * 290}{SECRET}"),
        Sent(f"<p>{SECRET}</p>"),
        Sent(json.dumps({"key": SECRET}).replace("/", "\\/")),
        error(400, SECRET),
        completion(SECRET, reasoning=SECRET),
    ],
)
def test_a_key_that_the_server_echoes_is_not_kept_or_shown(
    server, ask, monkeypatch, tmp_path, sent
):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    server.reply = lambda asked: sent if asked.text == "text 0" else repeat(asked)
    try:
        shown = repr(ask(CHATS[:1]))
    except ServerFailure as failure:
        assert failure.__suppress_context__ or not failure.__context__
        shown = str(failure)
    assert SECRET[:5] not in shown + "".join(file.read_text() for file in tmp_path.iterdir())


def test_a_key_that_cannot_be_a_header_is_not_shown(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{SECRET}\nmore")
    with pytest.raises(UserError, match="holds a line break") as raised:
        ask()
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"url": "localhost:8000/v1"}, "begins with http://"),
        ({"url": "ftp://localhost/v1"}, "begins with http://"),
        ({"url": "http://localhost:port/v1"}, "begins with http://"),
        ({"url": "http://[::1/v1"}, "begins with http://"),
        ({"url": f"http://me:{SECRET}@localhost/v1"}, "holds a user"),
        ({"url": f"http://localhost/v1?key={SECRET}"}, "holds a user"),
        ({"key_variable": SECRET}, "not the key itself"),
        ({"model": None}, "needs task.judge.model"),
        ({"url": None}, "needs task.judge.url"),
    ],
)
def test_settings_that_cannot_work_are_refused_without_showing_a_key(changes, message):
    sound = ServerConfig("https://localhost:8000/v1/", "m")
    (problem,) = server_problems("task.judge", replace(sound, **changes))
    assert message in problem and SECRET not in problem
    assert not list(server_problems("task.judge", sound))


@pytest.mark.parametrize(
    ("sent", "whole"),
    [
        (completion("B", reasoning_content="Hm."), "<think>Hm.</think>B"),
        (completion("B", reasoning="Hm."), "<think>Hm.</think>B"),
        (completion(None, "length", reasoning="Hm"), "<think>Hm"),
        (completion([{"type": "thinking"}, {"type": "text", "text": "B"}]), "B"),
        (completion(None), ""),
        (completion("B \ud83d"), "B ?"),
    ],
)
def test_thinking_is_put_back_where_the_model_wrote_it(sent, whole):
    assert read_completion(sent.body).whole_text == whole


KEYS = st.sampled_from(["content", "refusal", "reasoning", "type", "text", "completion_tokens"])
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "text"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(JSON, JSON)
def test_any_json_is_a_well_typed_reply_or_none(message, usage):
    assert read_completion(message) is None
    reply = read_completion({"choices": [{"message": message}], "usage": usage}) or Reply()
    assert all(isinstance(text, str) for text in (reply.text, reply.thinking, reply.refusal))
    assert isinstance(reply.tokens, int | None)
