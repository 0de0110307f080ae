"""Whole tasks that talk to a server."""

import json
import signal
import sys

import pytest
from PIL import Image

from common.config.load import compose_config
from common.config.unread import describe_unread
from common.errors import UserError
from common.serving.client import ServerFailure
from tests.chat_server import chat_server, completion, error, verdict
from tests.helpers import read_jsonl, read_summary, run_here
from tests.processes import RUN, started

ANSWER = "<think>I look.</think><answer>A</answer>"
EVAL = ("task=eval", "dataset.limit=20", "task.server.model=org/served")
ONE_BY_ONE = ("task.server.concurrency=1", "task.server.retries=0")


@pytest.fixture
def server():
    with chat_server(lambda asked: completion(ANSWER)) as server:
        yield server


@pytest.fixture
def evaluate(server, tmp_path):
    return lambda *more: run_here(tmp_path / "run", *EVAL, f"task.server.url={server.url}", *more)


def predictions(run):
    return read_jsonl(run / "predictions.jsonl")


def test_a_served_model_is_asked_and_read_as_a_local_one(server, evaluate, tiny):
    from common.data.datasets import load_for_task

    server.reply = lambda asked: completion(f"{ANSWER}<answer>B</answer> and", "length")
    options = "prompt.system=Look", "prompt.template_options.enable_thinking=false"
    run = evaluate(*ONE_BY_ONE, *options, "model.name=./no/such/folder")
    questions = load_for_task(compose_config(["output_dir=x", *EVAL[:2]])).questions
    assert [asked.text for asked in server.asked] == [tiny.codec.prompt(q).text for q in questions]
    assert all(len(asked.images) == 1 for asked in server.asked)
    body = server.asked[0].body
    assert body.pop("messages")[0] == {"role": "system", "content": "Look"}
    thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    assert body == {"model": "org/served", "max_tokens": 1024, "temperature": 0} | thinking
    read = {(one["response"], one["answer"], one["cut_off"]) for one in predictions(run)}
    assert read == {(ANSWER, "A", False)}
    summary = read_summary(run)
    assert (summary["model"], summary["refused"]) == ("org/served", 0)
    assert summary["accuracy"] == sum(question.gold == "A" for question in questions) / 20


def test_each_sample_and_rotation_is_a_request_with_its_own_seed(server, evaluate):
    server.reply = lambda asked: completion("<answer>A</answer>", reasoning=str(asked.body["seed"]))
    sampling = "task.samples=3", "rollout.temperature=0.7", "rollout.top_p=0.9", "rollout.top_k=5"
    lines = predictions(evaluate("dataset.limit=2", "task.rotate_options=true", *sampling))
    order = [(rotation, sample) for rotation in range(4) for sample in range(3)] * 2
    assert [(line["rotation"], line["sample"]) for line in lines] == order
    assert len({line["response"] for line in lines}) == len(server.asked) == 24
    assert sum(line["correct"] for line in lines) == 6
    settings = {"temperature": 0.7, "top_p": 0.9, "top_k": 5}
    assert all(asked.body.items() >= settings.items() for asked in server.asked)


def test_it_goes_on_after_a_failure_in_the_middle_of_a_batch(server, evaluate, tmp_path):
    server.reply = lambda _: completion(ANSWER) if len(server.asked) <= 18 else error(429, "Wait")
    with pytest.raises(ServerFailure, match=r"task.server.concurrency=1.*\n.*are saved: 18"):
        evaluate(*ONE_BY_ONE)
    assert len(predictions(tmp_path / "run")) == 16
    server.reply, server.asked = lambda asked: completion(ANSWER), []
    assert len(predictions(evaluate())) == 20 and len(server.asked) == 2
    with pytest.raises(UserError, match=r"task.server.model: org/served then, other now"):
        evaluate("task.server.model=other")


def test_a_refused_request_is_counted_and_can_be_asked_again(server, evaluate):
    server.reply = lambda _: (
        error(400, "Too long") if len(server.asked) == 3 else completion(ANSWER)
    )
    run = evaluate(*ONE_BY_ONE)
    assert [line.get("refused") for line in predictions(run)][1:4] == [None, "Too long", None]
    assert read_summary(run)["refused"] == 1 and not predictions(run)[2]["correct"]
    assert "count as wrong: 1." in (run / "results.md").read_text()
    (run / "predictions.jsonl").unlink()
    server.asked = []
    assert read_summary(evaluate())["refused"] == 0 and len(server.asked) == 1


def test_a_damaged_picture_is_skipped_before_anything_is_sent(server, evaluate, tmp_path):
    Image.new("RGB", (30, 30)).save(tmp_path / "0.png")
    (tmp_path / "1.png").write_bytes((tmp_path / "0.png").read_bytes()[:50])
    row = {"question": "Which?", "options": ["x", "y"], "answer": "A"}
    rows = [json.dumps(row | {"image": f"{n}.png"}) for n in range(2)]
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    data = "dataset=file", f"dataset.path={tmp_path / 'rows.jsonl'}"
    with pytest.raises(UserError, match=r"1.png cannot be read"):
        evaluate(*data)
    assert not server.asked
    summary = read_summary(evaluate(*data, "dataset.max_skipped=1"))
    assert (summary["questions"], summary["skipped"], summary["accuracy"]) == (1, 1, 1)


def test_settings_of_a_local_model_are_warned_of(server):
    local = ["engine=vllm", "model.name=tiny", "parallel.workers=2", "rollout.max_prompt_tokens=9"]
    typed = [*EVAL, f"task.server.url={server.url}", "model.max_pixels=9000", *local]
    (warning,) = describe_unread([compose_config(["output_dir=x", *typed])], typed)
    assert warning.startswith(
        "engine, model.name, parallel.workers, rollout.max_prompt_tokens have"
    )


def test_served_models_are_compared_and_audited_by_their_names(server, evaluate, tmp_path):
    first = evaluate()
    server.reply = lambda asked: completion(ANSWER.replace("A", "B"), tokens=None)
    naming = f"task.server.url={server.url}", "task.server.model=org/other"
    second = run_here(tmp_path / "second", *EVAL, *naming)
    for task in "report", "audit":
        inputs = f"[{first},{second}]" if task == "report" else second
        run = run_here(tmp_path / task, f"task={task}", f"input={inputs}")
        assert "org/other" in (run / f"{task}.html").read_text()


@pytest.mark.slow
def test_a_judge_that_fails_costs_none_of_the_measures(server, warm_tiny, tmp_path, monkeypatch):
    command = (
        *("task=faithfulness", "model=tiny", f"model.name={warm_tiny}", "dataset.limit=24"),
        *("task.measures=[necessity,soundness]", f"task.judge.url={server.url}"),
        *("task.judge.model=judge", "task.judge.concurrency=1"),
    )
    server.reply = lambda asked: verdict(asked) if len(server.asked) == 1 else error(503, "Busy")
    with pytest.raises(ServerFailure, match=r"in 6 tries.*\nVerdicts that are saved: 1 of"):
        run_here(tmp_path, *command)
    monkeypatch.setattr("common.assembly.study_runner.start_engine", None)
    server.asked = []
    server.reply = lambda asked: verdict(asked, False) if server.asked[1:] else completion("zzz")
    run_here(tmp_path, *command, "task.judge.retries=0")
    right = sum(line["correct"] for line in read_jsonl(tmp_path / "measures.jsonl"))
    measures = read_summary(tmp_path)["measures"]
    assert len(server.asked) == right - 1 and measures["necessity"]["questions"]
    assert measures["soundness"]["value"] == pytest.approx(1 / (right - 1))
    tally = measures["soundness"]["tallies"]["unreadable_verdicts"]
    assert (tally["count"], tally["of"]) == (1, right)


WATCHING = """
import atexit, runpy, sys
atexit.register(lambda: print("loaded:", {"torch", "transformers"} & set(sys.modules)))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_the_server_and_other_patience_keeps_the_folder(server, tmp_path):
    def reply(asked):
        return completion(ANSWER) if len(server.asked) <= 5 else server.ended.wait() and None

    server.reply = reply
    command = sys.executable, "-c", WATCHING, RUN[1], *EVAL, f"task.server.url={server.url}"
    with started(tmp_path, *command, *ONE_BY_ONE, "task.server.timeout=9000") as job:
        job.wait_for(lambda: len(server.asked) > 5)
        (cache,) = tmp_path.glob("outputs/*/replies.jsonl")
        job.wait_for(lambda: cache.read_text().count("\n") == 5)
        job.process.send_signal(signal.SIGINT)
        assert job.wait(120) == 130 and "Traceback" not in job.output
        assert "The replies so far are saved" in job.output
    server.reply, server.asked = lambda asked: completion(ANSWER), []
    with started(tmp_path, *command) as job:
        assert job.wait() == 0 and "loaded: set()" in job.output, job.output
    assert len(server.asked) == 15 and len(predictions(cache.parent)) == 20
