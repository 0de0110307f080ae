import base64
import json
import shutil
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UserError
from common.files import write_jsonl
from common.reporting import run_report
from common.reporting.run_curves import MOST_POINTS, Chart, plot
from common.reporting.run_report import write_run_report
from common.reporting.run_rollouts import annotate
from tests.browser import open_page
from tests.helpers import QUICK, read_jsonl, read_summary, run_here

HOSTILE = '</p></script><script>alert(1)</script><img src="beside.png"> &amp; {{ 7 * 7 }}'
BRIEF = (*QUICK, "train.warm_start.steps=0", "rollout.max_new_tokens=12")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("run"), *BRIEF, page=True)


@pytest.fixture
def run(trained, tmp_path):
    """A copy without its models, for a test to change."""
    weights = shutil.ignore_patterns("checkpoints", "start", "best", "final")
    return shutil.copytree(trained, tmp_path / "run", ignore=weights)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_training_leaves_a_page_with_its_figures(trained, browser):
    summary, metrics = read_summary(trained), read_jsonl(trained / "metrics.jsonl")
    with open_page(trained / "report.html", browser) as page:
        assert texts(page, "figure h3") == [
            *("Accuracy", "Total reward", "Term: format", "Term: consistency", "Length"),
            *("Share of the commonest letter", "Faults", "Loss", "Gradient norm", "Entropy"),
        ]
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        accuracies = (summary[key] for key in ("accuracy_before", "accuracy_after"))
        assert texts(page, ".value")[:2] == [f"{accuracy:.1%}" for accuracy in accuracies]
        assert texts(page, ".phases td:nth-child(1)") == ["sync", "rollout", "reward", "update"]
        seconds = fmean(line["time/reward"] for line in metrics)
        assert texts(page, ".phases td:nth-child(2)")[2] == f"{seconds:.2f}"
        assert not page.locator(".note").count()


def test_the_buttons_lead_to_a_question_its_image_and_its_resamples(trained, browser):
    group = read_jsonl(trained / "rollouts/step_000001.jsonl")[4:8]
    group.sort(key=lambda rollout: -rollout["reward"])
    with open_page(trained / "report.html", browser) as page:
        assert page.get_attribute(".case:visible", "data-step") == "2"
        page.click("button[data-question='1']")
        page.click("button[data-step='1']")
        assert texts(page, ".case:visible .name") == [group[0]["question_id"]]
        assert texts(page, ".case:visible .gold b") == [group[0]["gold"]]
        shown = base64.b64decode(page.get_attribute(".case:visible img", "src").partition(",")[2])
        assert shown == (trained / group[0]["images"][0]).read_bytes()
        answers = [answer or "no answer" for line in group for answer in line["scs"]["answers"]]
        assert texts(page, ".case:visible .resamples .tag") == answers


def test_a_response_shows_as_text_with_its_cut_and_patterns(run, browser):
    kept = f"<think>I see 🔺\n{HOSTILE}.  Let me  che"
    line = read_jsonl(run / "rollouts/step_000002.jsonl")[0] | {
        "question": HOSTILE,
        "question_id": HOSTILE,
        "options": [HOSTILE, "two"],
        "response": kept + "ck. Well.</think>",
        "terms": {"accuracy": 1.0, HOSTILE: None},
        "answer": "B",
        "cut_off": False,
        "scs": {"kept_tokens": 9, "kept_chars": len(kept), "answers": ["B", None, HOSTILE]},
        "sentences": [
            {"text": f"I see 🔺 {HOSTILE}.", "pattern": "observe"},
            {"text": "Let me check.", "pattern": "verify"},
            {"text": "Well.", "pattern": "none"},
        ],
    }
    write_jsonl(run / "rollouts/step_000002.jsonl", [line])
    with open_page(write_run_report(run), browser) as page:
        assert texts(page, ".case:visible .kept") == [kept]
        assert texts(page, ".case:visible .cut + .rest") == ["ck. Well.</think>"]
        assert texts(page, ".case:visible [data-pattern=observe]") == [f"I see 🔺\n{HOSTILE}."]
        assert texts(page, ".case:visible [data-pattern=verify]") == ["Let me  che", "ck."]
        assert texts(page, ".case:visible [data-first]")[1:] == ["Let me  che"]
        assert texts(page, ".case:visible .tag") == ["B, right", "B", "no answer", HOSTILE]
        assert texts(page, ".case:visible .question .text") == [HOSTILE, HOSTILE, "two"]
        assert page.is_disabled("button[data-question='1']")


@given(st.text("ab. \n\u2003\x1c🔺"), st.integers(0, 30), st.lists(st.text("ab. ", max_size=4)))
def test_marking_up_a_response_keeps_every_character_on_its_side_of_the_cut(text, cut, sentences):
    labelled = [{"text": sentence, "pattern": "plan"} for sentence in sentences]
    shown = annotate({"response": text, "scs": {"kept_chars": cut}, "sentences": labelled})
    assert "".join(piece.text for piece in shown.kept) == text[:cut]
    assert "".join(piece.text for piece in shown.rest) == text[cut:]


def test_an_unfinished_run_is_drawn_up_to_its_last_whole_line(run, browser):
    (run / "summary.json").unlink()
    shutil.rmtree(run / "images")
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 3, "loss": null, "patterns/verify": 0.5}\n{"step": 4, "lo')
    with open_page(write_run_report(run), browser) as page:
        assert texts(page, ".value") == ["3"]
        assert "Patterns" in texts(page, "figure h3")
        unfinished, no_image = texts(page, ".note:visible")
        assert "had not finished" in unfinished and "image 1 is gone" in no_image


@pytest.mark.parametrize(
    ("setting", "charts", "headings"),
    [
        ("algorithm=sft", ["Accuracy", "Loss", "Gradient norm"], ["Curves", "Time", "Settings"]),
        ("train.steps=0", [], ["Settings"]),
    ],
)
def test_a_run_without_rollouts_has_a_page(tmp_path, browser, capsys, setting, charts, headings):
    run_here(tmp_path, *BRIEF, setting, page=True)
    assert "\n  report.html " in capsys.readouterr().out
    with open_page(tmp_path / "report.html", browser) as page:
        assert (texts(page, "figure h3"), texts(page, "h2")) == (charts, headings)


def test_the_page_stops_growing_with_the_run(run):
    line = read_jsonl(run / "metrics.jsonl")[0]
    rollouts = (run / "rollouts/step_000001.jsonl").read_bytes()
    sizes = []
    for steps in (200, 5000):
        metrics = (line | {"step": n, "loss": n * n % 17} for n in range(1, steps + 1))
        write_jsonl(run / "metrics.jsonl", metrics)
        for step in range(1, steps + 1, 10):
            (run / f"rollouts/step_{step:06d}.jsonl").write_bytes(rollouts)
        sizes.append(write_run_report(run).stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]
    page = (run / "report.html").read_text()
    assert '<button data-step="1">' in page and '<button data-step="4991">' in page


def test_a_long_curve_shows_means_and_keeps_a_spike_in_sight():
    metrics = [{"step": n, "loss": 100.0 * (n == 15)} for n in range(1, 10 * MOST_POINTS + 1)]
    (axes,) = plot(Chart("", "", {"loss": "loss"}), metrics).axes
    assert axes.lines[0].get_xydata()[:3].tolist() == [[5.5, 0], [15.5, 10], [25.5, 0]]
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == 100


def test_a_page_that_cannot_be_drawn_does_not_fail_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run_report, "draw_curves", lambda *_: 1 / 0)
    run_here(tmp_path, *BRIEF, "algorithm=sft", "train.eval_every=0", page=True)
    assert read_summary(tmp_path)["steps"] == 2 and (tmp_path / "final/config.json").exists()
    output = capsys.readouterr().out
    assert f"To try again: task=report input={tmp_path}" in output
    assert "Trained for 2 steps" in output and "\n  report.html " not in output


def test_folders_that_cannot_be_drawn_are_refused_with_the_cause(run):
    with pytest.raises(UserError, match=r"has no config\.yaml"):
        write_run_report(run / "rollouts")
    (run / "metrics.jsonl").write_text('{"step": 1}\n{"step\n{"step": 3}\n')
    with pytest.raises(UserError, match=r"metrics\.jsonl, line 2 is damaged"):
        write_run_report(run)
    (run / "environment.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        write_run_report(run)
