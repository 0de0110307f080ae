import json
import sys
from textwrap import dedent

import pytest

from common.assembly.rewards import build_reward
from common.config.load import compose_config
from common.data.datasets import load_for_task
from common.errors import UserError
from common.tracking.metrics import reward_metrics
from tests.helpers import group_of, question

SETTINGS = "reward=outcome", "+reward.custom.v=theirs.py:compute_score", "train.eval_every=0"
ROW = {
    "data_source": "my/sums",
    "prompt": [{"role": "user", "content": "What is 3 + 4?"}],
    "reward_model": {"style": "rule", "ground_truth": "\\boxed{7}"},
    "extra_info": {"index": 5, "split": "train"},
}


@pytest.fixture
def judge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def judge_with(code, asked=None):
        (tmp_path / "theirs.py").write_text(dedent(code))
        (tmp_path / "rows.jsonl").write_text(json.dumps(ROW))
        config = compose_config(
            [
                "reward=outcome",
                "+reward.custom.v=theirs.py:compute_score",
                "dataset=file",
                "dataset.path=rows.jsonl",
                "train.eval_every=0",
            ]
        )
        group = group_of(["7", "eight"], asked or load_for_task(config).train[0])
        return build_reward(config.reward, [group.question]).judge([group], None)[0]

    return judge_with


def values(verdicts):
    return [verdict.judgements["v"].value for verdict in verdicts]


def test_it_gets_the_cells_as_the_row_has_them_and_its_other_numbers_are_logged(judge):
    verdicts = judge(r"""
        import numpy
        def compute_score(data_source, solution_str, ground_truth, extra_info=None, **kwargs):
            assert (data_source, ground_truth, kwargs) == ("my/sums", "\\boxed{7}", {})
            assert extra_info == {"index": 5, "split": "train"}
            extra_info["index"] = "spoilt"
            right = solution_str in ground_truth
            return {"score": 2 * right - 1, "acc": numpy.bool_(right), "pred": solution_str}
    """)
    assert values(verdicts) == [1, -1]
    logged = {k: v for k, v in reward_metrics(verdicts).items() if k.startswith("custom/")}
    assert logged == {"custom/v/acc": 0.5}
    assert [verdict.record()["custom/v/pred"] for verdict in verdicts] == ["7", "eight"]


@pytest.mark.parametrize(
    "code",
    [
        "def compute_score(solution_str, ground_truth, method='strict'): return len(solution_str)",
        "async def compute_score(solution_str, **kwargs): return {'score': len(solution_str)}",
        "def compute_score(data_sources, solution_strs, ground_truths, extra_infos):\n"
        " assert data_sources == ['my/sums'] * 2 and extra_infos[1]['index'] == 5\n"
        " return [{'score': len(solution_strs[0])}, len(solution_strs[1])]",
        "import numpy\nasync def compute_score(solution_strs): return numpy.array([1, 5])",
    ],
)
def test_verls_other_shapes(judge, code):
    assert values(judge(code)) == [1, 5]


def test_a_row_of_another_form_gives_its_own_fields(judge):
    code = """
        def compute_score(data_source, solution_str, ground_truth, extra_info):
            assert (data_source, ground_truth, extra_info["options"][1]) == ("mine", "B", "green")
            return extra_info["level"]
    """
    assert values(judge(code, question(columns={"level": 3}, source="mine"))) == [3, 3]


def test_a_column_named_solution_str_still_reaches_a_function_in_trls_shape(judge):
    code = "def compute_score(completions, solution_str): return solution_str"
    assert values(judge(code, question(columns={"solution_str": 4}))) == [4, 4]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def compute_score(solution_str): return {'overall': 1}", "which has no `score`"),
        ("def compute_score(solution_str): return {'score': 'one'}", "must be a finite number"),
        ("def compute_score(solution_str):\n if solution_str == '7': return 1", "None as a score"),
        ("def compute_score(solution_strs): return [1]", "1 values for 2 completions"),
        ("def compute_score(solution_str, judge): ...", "'judge'.*Give any other a default"),
        ("def compute_score(solution_str): solution_str['a']", r"question 1 raised .*line 1\)\.$"),
    ],
)
def test_a_fault_names_the_term(judge, code, message):
    with pytest.raises(UserError, match=rf"reward\.custom\.v .*{message}"):
        judge(code)
