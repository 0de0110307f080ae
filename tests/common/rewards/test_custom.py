import asyncio
import sys
from textwrap import dedent

import pytest

from common.assembly.rewards import build_reward
from common.config.load import compose_config
from common.errors import UserError
from common.rewards.custom import CustomTerm
from common.rewards.term import Judgement
from common.rewards.total import Reward
from tests.helpers import group_of, question


@pytest.fixture
def judge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def judge_with(code, *overrides, target="my_terms.py:term"):
        (tmp_path / "my_terms.py").write_text(dedent(code))
        config = compose_config(["reward=outcome", f"+reward.custom.mine={target}", *overrides])
        group = group_of(["no", "B"], question("q17", columns={"level": 3}))
        return build_reward(config.reward, [group.question]).judge([group], None)[0]

    yield judge_with
    sys.modules.pop("my_terms", None)


@pytest.mark.parametrize("target", ["my_terms.py:term", "my_terms:term"])
def test_a_function_gets_trls_arguments_and_the_columns(judge, target):
    code = """
        def term(prompts, completions, completion_ids, level, answer, **kwargs):
            assert prompts[0].startswith("What colour is it?\\nA. red") and len(prompts) == 2
            assert (completions, completion_ids) == (["no", "B"], [[110, 111], [66]])
            assert (answer, kwargs["id"]) == (["B", "B"], ["q17", "q17"])
            assert kwargs["images"][1][0].size == (56, 56)
            return [level[0], None]
    """
    first, second = judge(code, "+reward.alpha.mine=0.5", target=target)
    assert (first.record()["terms"]["mine"], first.reward) == (3.0, 1.5)
    assert (second.record()["terms"]["mine"], second.reward) == (None, 1.0)


@pytest.mark.parametrize(
    "code",
    [
        "def term(completions): return [1, 0]",
        "def term(**kwargs): return (True, False)",
        "async def term(**kwargs): return [1.0, 0.0]",
        "import numpy\ndef term(**kwargs): return numpy.array([1, 0], dtype='float32')",
        "import torch\ndef term(**kwargs): return list(torch.tensor([1.0, 0.0]))",
        "class Term:\n def __call__(self, completions, **_): return [1, 0]\nterm = Term()",
    ],
)
def test_the_usual_ways_to_write_one_work_at_weight_one(judge, code):
    assert [verdict.reward for verdict in judge(code)] == [1.0, 1.0]


def test_a_conversational_function_is_pointed_to_its_setting(judge):
    code = "def term(completions, **_): return [len(c[0]['content']) for c in completions]"
    with pytest.raises(UserError, match=r"reward\.custom_messages=true"):
        judge(code)
    assert judge(code, "reward.custom_messages=true")[0].reward == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", r"raised ZeroDivisionError.*my_terms\.py, line 1"),
        ("__import__('json').loads('')", r"raised JSONDecodeError.*my_terms\.py, line 1"),
        ("__import__('sys').exit(0)", "raised SystemExit"),
        ("[float('nan'), 0]", "returned nan"),
        ("[0, float('inf')]", "returned inf"),
        ("['1', 0]", "returned '1'"),
        ("[[1], [0]]", r"returned \[1\]"),
        ("[1.0]", "returned 1 values for 2 completions"),
        ("1.0", "returned a float"),
        ("None", "returned a NoneType"),
    ],
)
def test_a_fault_names_the_term_and_the_question(judge, body, message):
    with pytest.raises(UserError, match=f"reward.custom.mine on question q17 {message}"):
        judge(f"def term(**kwargs): return {body}")


@pytest.mark.parametrize(
    ("code", "target", "message"),
    [
        ("", "missing.py:term", "does not exist"),
        ("", "missing_module:term", "No module named 'missing_module'"),
        ("", "my_terms.py", "must be file.py:function"),
        ("term = 3", "my_terms.py:term", "has no function term"),
        ("def term(:", "my_terms.py:term", "SyntaxError"),
        ("def term(solution, **_): ...", "my_terms.py:term", "'solution'.*answer, gold, id, level"),
    ],
)
def test_a_function_that_cannot_be_used_is_refused_at_once(judge, code, target, message):
    with pytest.raises(UserError, match=message):
        judge(code, target=target)


def test_a_term_with_no_weight_is_not_even_imported(judge):
    assert "mine" not in judge("raise RuntimeError", "+reward.alpha.mine=0")[0].judgements


def test_an_async_function_may_keep_what_belongs_to_its_loop():
    one_at_a_time = asyncio.Semaphore(1)

    async def score(text):
        async with one_at_a_time:
            return await asyncio.sleep(0, len(text))

    async def function(completions):
        return await asyncio.gather(*map(score, completions))

    groups = [group_of(["a", "bb"]), group_of(["ccc", "d"])]
    judged = CustomTerm("mine", function, [], messages=False).judge(groups, None)
    assert [[one.value for one in of_group] for of_group in judged] == [[1, 2], [3, 1]]


@pytest.mark.parametrize(
    ("code", "target"),
    [
        ("from common import WEIGHT", "my_terms.py:term"),
        ("import common\ndef term(**_): return [common.WEIGHT] * 2", "my_terms.py:term"),
        ("def term(**_):\n    from common.mine import WEIGHT", "my_terms:term"),
        ("", "common:term"),
    ],
)
def test_a_users_common_that_ours_hides_is_named(judge, tmp_path, code, target):
    (tmp_path / "common.py").write_text("WEIGHT = 2\ndef term(**_): ...")
    with pytest.raises(UserError) as refusal:
        judge(code, target=target)
    assert f"own `common` hides {tmp_path / 'common.py'}, so rename" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("line", "warnings"), [("from common import *", 1), ("import math", 0)])
def test_importing_a_hidden_common_warns_even_if_nothing_fails(
    judge, tmp_path, capsys, line, warnings
):
    (tmp_path / "common.py").write_text("")
    judge(f"{line}\ndef term(**_): return [1, 1]")
    assert capsys.readouterr().out.count("own `common` hides") == warnings


def test_a_users_module_that_does_import_is_not_called_hidden(judge, tmp_path, monkeypatch):
    (tmp_path / "run.py").write_text("")
    with pytest.raises(UserError, match=r"no attribute 'run' \([^)]*\)\.$"):
        judge("def term(**_): return object().run")
    monkeypatch.delitem(sys.modules, "run", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=r"cannot import name 'x' from 'run'") as refusal:
        judge("from run import x")
    del sys.modules["run"]
    assert "hides" not in str(refusal.value)


def test_a_reward_file_that_is_edited_is_read_again(judge):
    paid = [judge(f"def term(**_): return [{n}, 0]")[0].record()["terms"]["mine"] for n in (1, 2)]
    assert paid == [1, 2]


@pytest.mark.parametrize(("value", "weight"), [(1.7e308, 1), (1e100, 1e100)])
def test_a_reward_too_large_to_average_is_named(judge, value, weight):
    with pytest.raises(UserError, match=r"term mine on question q17 .* within ±1e"):
        judge(f"def term(**_): return [{value}] * 2", f"+reward.alpha.mine={weight}")


def test_what_a_function_logs_takes_any_type_and_the_right_length(judge):
    code = """
        import datetime, numpy
        def term(log_metric, log_extra):
            for value in 1, numpy.float32(2), float("nan"):
                log_metric("size", value)
            log_extra("seen", [numpy.array([1.0, numpy.inf]), datetime.date(2020, 1, 2)])
            return [0, 0]
    """
    verdicts = judge(code)
    assert [one.record()["custom/seen"] for one in verdicts] == [[1.0, None], "2020-01-02"]
    assert verdicts[0].judgements["mine"].metrics == {"custom/size": 1.5}
    with pytest.raises(UserError, match="1 values of seen for 2 completions"):
        judge("def term(log_extra): log_extra('seen', [1])")


@pytest.mark.parametrize(
    ("judged", "message"),
    [
        (lambda: 1 / 0, "reward.terms.mine raised ZeroDivisionError"),
        (lambda: [[Judgement(1)]], "a Judgement for each response"),
        (lambda: [[Judgement(float("nan"))] * 2], "term mine on question q is nan"),
    ],
)
def test_a_fault_of_a_users_class_is_named(judged, message):
    class Term:
        def judge(self, groups, context):
            return judged()

    with pytest.raises(UserError, match=message):
        Reward({"mine": Term()}, {"mine": 1}).judge([group_of(["a", "b"])], None)
