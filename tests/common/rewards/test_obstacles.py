"""Warnings of terms that cannot do their work on the data."""

import json

import pytest

from common.errors import UserError
from tests.helpers import noise_image, run_here
from tests.processes import FORKED_RUN, run_to_end

ROW = {"response": "<answer>B</answer>", "question": "Which?", "options": ["heron", "owl"]}
TERM = """
from faithful_rl import Judgement

class Caption:
    def obstacle(self, question):
        return None if question.columns["caption"] else "there is no caption"

    def judge(self, groups, context):
        return [[Judgement(0.0) for _ in group.responses] for group in groups]
"""


def warnings_in(output):
    return [line for line in output.splitlines() if line.startswith("Warning: reward.alpha")]


def write_rows(folder, rows):
    (folder / "in.jsonl").write_text("\n".join(json.dumps(ROW | row) for row in rows))
    return folder / "in.jsonl"


def score(folder, rows, *overrides):
    run_here(folder / "out", "task=score", f"input={write_rows(folder, rows)}", *overrides)


def test_missing_golds_are_counted_and_a_term_that_is_left_out_is_silent(tmp_path, capsys):
    score(tmp_path, [{"gold": "B"}, {}, {}], "reward=scs")
    (warning,) = warnings_in(capsys.readouterr().out)
    assert "accuracy=1 " in warning and "2 of 3 questions: there is no gold" in warning
    score(tmp_path, [{}], "reward.alpha.accuracy=0")
    score(tmp_path, [{"gold": "B"}])
    assert not warnings_in(capsys.readouterr().out)


def test_missing_rationales_are_counted(tmp_path, capsys, minilm):
    rationales = "Owls have pale faces.", None, " ", "The answer is B."
    score(tmp_path, [{"gold": "B", "rationale": text} for text in rationales], "reward=rlrr")
    (warning,) = warnings_in(capsys.readouterr().out)
    assert "alignment=0.1 " in warning and "3 of 4 questions: there is no rationale" in warning


def test_a_users_term_can_warn_too(tmp_path, capsys, monkeypatch):
    (tmp_path / "needs_captions.py").write_text(TERM)
    monkeypatch.syspath_prepend(tmp_path)
    term = "+reward.terms.mine._target_=needs_captions.Caption", "+reward.alpha.mine=2"
    score(tmp_path, [{"gold": "B", "caption": text} for text in ("An owl.", "")], *term)
    (warning,) = warnings_in(capsys.readouterr().out)
    assert "mine=2 " in warning and "1 of 2 questions: there is no caption." in warning
    with pytest.raises(UserError, match=r"reward\.terms\.mine raised KeyError.*line 6"):
        score(tmp_path, [{"gold": "B"}], *term)


@pytest.fixture
def training(tmp_path, tiny_folder):
    noise_image(56, 56).save(tmp_path / "bird.png")
    rows = [{"question": f"Which {n}?", "gold": "B"} for n in range(3)]
    data = write_rows(tmp_path, [rows[0] | {"image": "bird.png"}, *rows[1:]])
    return (
        *("model=tiny", f"model.name={tiny_folder}", "dataset=file", f"dataset.path={data}"),
        *("train.steps=0", "train.eval_every=0"),
    )


@pytest.mark.parametrize(
    ("setting", "count"), [("reward=scs", 1), ("reward=scs_truncation", 0), ("algorithm=sft", 0)]
)
def test_training_warns_of_noise_without_images(training, tmp_path, capsys, setting, count):
    run_here(tmp_path / "run", *training, setting)
    warnings = warnings_in(capsys.readouterr().out)
    assert ["2 of 3 questions: the model gets no image" in w for w in warnings] == [True] * count


@pytest.mark.slow
def test_several_workers_warn_once(training, tmp_path, deepspeed_installed):
    output = run_to_end(tmp_path, *FORKED_RUN, *training, "parallel=zero2", "parallel.workers=2")
    assert len(warnings_in(output)) == 1
