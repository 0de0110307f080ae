import pytest

from common.files import write_jsonl
from tests.browser import open_page
from tests.common.audit.evaluations import evaluated, measured
from tests.common.audit.test_page import export, press, shown
from tests.helpers import read_jsonl, read_summary, run_here

NAMES = "alpaca", "bison"


def audit(folder, pair, *overrides):
    return run_here(folder, "task=audit", "input=[{},{}]".format(*pair), *overrides)


@pytest.mark.slow
def test_the_page_and_the_console_are_the_same_whoever_wrote_which_response(tmp_path, capsys):
    pair = [
        measured(
            tmp_path / name,
            [{"value": side}] * 12,
            *(f"dataset.limit={12 - side}", f"model.name=zoo/{name}"),
            is_right=lambda number, side=side: side or number < 4,
            words=f"Words {side}",
        )
        for side, name in enumerate(NAMES)
    ]
    (pair[0] / "summary.json").unlink()

    def seen(*overrides):
        capsys.readouterr()
        page = audit(tmp_path / "audit", pair, *overrides) / "audit.html"
        return page.read_text("utf-8"), capsys.readouterr().out

    open_, blind = seen(), seen("task.blind=true")
    assert all(name in text for text in open_ for name in NAMES)
    assert not any(word in text for text in blind for word in (*NAMES, "judge's", "judged"))
    assert all("An evaluation is unfinished" in text for text in blind)
    first, second = (read_jsonl(folder / "measures.jsonl") for folder in pair)
    first[:9:2], second[:9:2] = second[:9:2], first[:9:2]
    for folder, lines in zip(pair, (first, second), strict=True):
        write_jsonl(folder / "measures.jsonl", lines)
    assert seen("task.blind=true") == blind


@pytest.mark.slow
def test_the_sides_are_shuffled_for_each_question_by_the_seed_and_only_if_blind(tmp_path):
    pair = [evaluated(tmp_path / name, "dataset.limit=16", words=name) for name in NAMES]

    def on_the_left(*overrides):
        lines = read_jsonl(audit(tmp_path / "audit", pair, *overrides) / "drawn.jsonl")
        assert all(line["model"].endswith(line["response"].split()[0]) for line in lines)
        return {line["question_id"]: line["model"] for line in lines if line["side"] == 1}

    assert set(on_the_left().values()) == {str(pair[0])}
    blind = on_the_left("task.blind=true")
    assert len(set(blind.values())) == 2 and blind != on_the_left("task.blind=true", "seed=1")


def test_marks_from_a_blind_page_lead_back_to_the_models(tmp_path, browser):
    pair = [
        evaluated(tmp_path / NAMES[0], "dataset.limit=8", words="Guess", is_right=lambda n: n > 0),
        evaluated(tmp_path / NAMES[1], "dataset.limit=8", words="Proof"),
    ]
    folder, marks = audit(tmp_path / "audit", pair, "task.blind=true"), tmp_path / "marks.json"
    listed = read_jsonl(folder / "drawn.jsonl")
    with open_page(folder / "audit.html", browser) as page:
        assert page.title() == "Blind audit"
        for line in filter(lambda line: line["correct"], listed):
            assert page.inner_text("#place") == f"Question {line['place']} of 8"
            assert shown(page, ".current h3") == [f"Response {line['side']}"]
            (text,) = shown(page, ".current .text")
            assert text == line["response"] and len(shown(page, "img")) == 1
            press(page, "u" if text.startswith("Guess") else "s")
        assert page.is_visible("#done")
        export(page, marks)
    assert not any(name in marks.read_text() for name in NAMES)
    for blind in "false", "true":
        audit(folder, pair, f"task.blind={blind}", f"task.marks={marks}")
        rates = [one["overall"] for one in read_summary(folder)["models"].values()]
        assert [(rate["marked"], rate["unfaithful"]) for rate in rates] == [(7, 1), (8, 0)]
    # All seven pairs fall the same way, which a fair coin does twice in 128.
    assert read_summary(folder)["difference"]["overall"]["p"] == pytest.approx(2 / 128)
    with open_page(folder / "audit.html", browser) as page:
        assert "shapes\t7\t100.0%\t0.0%\t-100.0%" in page.inner_text("#rates")
        assert shown(page, "h3") == ["Response 1", "Response 2"]
