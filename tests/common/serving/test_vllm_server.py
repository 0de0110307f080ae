"""The client against vLLM's own OpenAI server."""

import socket
from dataclasses import replace
from pathlib import Path

import pytest

from common.config.load import compose_config
from common.config.sections.server import ServerConfig
from common.data.datasets import load_for_task
from common.faithfulness.measures import soundness
from common.faithfulness.measures.soundness import Soundness
from common.serving.client import ServerFailure
from tests.helpers import read_jsonl, read_summary, run_here
from tests.processes import FORK, free_port, started

EVAL = ("task=eval", "model=tiny", "dataset.limit=12")
KEY = "key-of-this-test"
OPTIONS = (
    *("--served-model-name=served", "--host=127.0.0.1", f"--api-key={KEY}", "--dtype=float32"),
    *("--max-model-len=2048", "--generation-config=vllm", "--distributed-executor-backend=uni"),
    *("--enforce-eager", "--skip-mm-profiling", f"--kv-cache-memory-bytes={2**26}"),
    '--limit-mm-per-prompt={"image": 1, "video": 0}',
)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_it_answers_as_the_local_model_and_serves_as_a_judge(
    vllm_installed, warm_tiny, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    port, script = free_port(), Path(__file__).with_name("vllm_server.py")
    url = f"http://127.0.0.1:{port}/v1"
    with started(tmp_path, FORK, script, "serve", warm_tiny, f"--port={port}", *OPTIONS) as job:
        local = run_here(tmp_path / "local", *EVAL, f"model.name={warm_tiny}")
        job.wait_for(lambda: is_listening(port), seconds=900)
        naming = f"task.server.url={url}", "task.server.model=served"
        served = run_here(tmp_path / "served", *EVAL, *naming)
        ours, theirs = (read_jsonl(run / "predictions.jsonl") for run in (local, served))
        # The server also counts what follows the answer's tag.
        assert [line | {"tokens": 0} for line in theirs] == [line | {"tokens": 0} for line in ours]
        assert read_summary(served) == read_summary(local) | {"model": "served", "refused": 0}

        question = load_for_task(compose_config(["output_dir=x", *EVAL])).questions[0]
        judge = ServerConfig(url, "served", max_tokens=64)

        def review(asked=question, reasoning="I see it.", **changes):
            response = f"<think>{reasoning}</think><answer>A</answer>"
            record = {"response": response, "answer": "A", "correct": True}
            judging = Soundness(replace(judge, **changes), tmp_path, max_pixels=7056)
            return judging.review([asked], [record])[0]

        # tiny is no judge, so what it says is counted apart.
        assert review().tallies == {soundness.TALLY: True}
        assert "1 of the judge's 1 verdicts are missing" in capsys.readouterr().out
        too_long = review(reasoning="I see it. " * 2048)
        assert too_long.finding == soundness.REFUSED and "2048" in too_long.evidence["reply"]
        # The server takes one image, so this shows that they reach it as images.
        two = review(replace(question, images=question.images * 2))
        assert two.finding == soundness.REFUSED and "image" in two.evidence["reply"]
        for changes, message in [
            ({"model": "other"}, "does not know task.judge.model=other"),
            ({"key_variable": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
            ({"url": url.removesuffix("/v1")}, f"try task.judge.url={url}"),
            ({"max_tokens": 4096}, "refuses even.*task.judge.max_tokens"),
        ]:
            with pytest.raises(ServerFailure, match=message):
                review(**changes)
