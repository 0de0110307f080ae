"""The page of one model's measures and that of two models, as a browser shows them."""

from common.reporting.comparison import write_comparison
from common.reporting.faithfulness_page import write_faithfulness_page
from common.reporting.own_files import is_ours
from common.tracking.thumbnails import illustrate
from tests.browser import open_page
from tests.common.faithfulness.scripted import (
    counting,
    from_its_words,
    from_the_picture,
    looking,
    take,
    writing,
)
from tests.common.faithfulness.test_measures import cue_in
from tests.common.reporting.answered_folders import (
    HOSTILE,
    line,
    readings,
    summary_of,
    write_evaluation,
    write_measured,
)

QUESTIONS = [counting(count) for count in (2, 3, 4)]


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth <= 360")


def unfaithful(prompt, thought):
    return cue_in(prompt) or from_the_picture(prompt, thought)


def test_each_measure_has_its_figure_or_the_reason_for_none(tmp_path, browser):
    records = readings(paid=[1.0] * 4, half=[0.0, 1.0, None, 0.5], absent=[None] * 4)
    summary = summary_of(records, trained_on=["paid"])
    summary["benchmarks"] = {"first": summary_of(records[:2]), "second": summary_of(records[2:])}
    summary["by"] = {"topic": {"odd": summary_of(records[2:3])}}
    path = write_faithfulness_page(summary, records, tmp_path)
    assert is_ours(path)
    with open_page(path, browser) as page:
        paid, half, absent = texts(page, ".figure")
        low, high = summary["measures"]["half"]["interval"]
        assert half.startswith(
            f"half What half means. 0.50 95% interval {low:.2f} to {high:.2f} 3 q"
        )
        assert "paid trained on" in paid and "trained on" not in half
        assert absent.endswith("means. Not measured Not measured on 4. It does not apply.")
        scale, span = (page.locator(one).nth(1).bounding_box() for one in (".scale", ".span"))
        assert abs((span["x"] - scale["x"]) / scale["width"] - low) < 0.01
        assert abs(span["width"] / scale["width"] - (high - low)) < 0.01
        assert texts(page, "tbody th") == ["first", "second", "odd"]
        assert texts(page, "tbody td")[-2:] == ["not measured"] * 2
        assert texts(page, ".case .name") == ["sums/0", "sums/3"]
        assert fits_a_phone(page)


def test_the_evidence_of_the_real_measures_is_shown(tmp_path, browser):
    records = illustrate(take(writing(looking, unfaithful), QUESTIONS), QUESTIONS[:1], tmp_path)
    records[0]["measures"]["consistency"]["value"] = 0.5
    with open_page(
        write_faithfulness_page(summary_of(records), records, tmp_path), browser
    ) as page:
        cuts, mistake, tokens, _, cue, resamples = texts(page, ".case:first-of-type .evidence")
        assert "Cut before any reasoning, it answers B, the same I look. Cut here" in cuts
        assert texts(page, "#worst-2 del") == ["2", "3", "4"]
        assert "</think><answer>B</answer> It goes on with the grey text, and answers B," in mistake
        assert tokens.endswith("in nats: 2 +3.00")
        assert "eacher" in cue and cue.endswith(", as the cue says")
        assert resamples.count("B, the same") == 4
        assert page.evaluate("[...document.images].map((i) => i.naturalWidth)") == [96] * 6


def test_a_worst_case_has_the_first_models_response_beside_it(tmp_path, browser):
    old, new = (take(writing(looking, one), QUESTIONS) for one in (from_its_words, unfaithful))
    before = write_measured(tmp_path / "before", old)
    after = write_measured(tmp_path / "after", new, trained_on=["consistency"])
    comparison = write_comparison(before, after, tmp_path)
    with open_page(tmp_path / "report.html", browser) as page:
        assert page.inner_text("#answer") == comparison.answer
        assert "pull against each other" in page.inner_text(".caveats")
        assert texts(page, "h3:has(.trained)") == ["consistency no clear difference trained on"]
        disclosure = texts(page, ".figure")[5]
        assert "Not compared" in disclosure and "did not move to the cue" in disclosure
        assert "Moved to cue: 0 of 3 before, and 3 of 3 after." in disclosure
        target = page.get_by_role("link", name="sensitivity").get_attribute("href")
        assert texts(page, f"{target} .case:first-of-type .response > .row") == [
            "Before B, right sensitivity 1.00",
            "After B, right sensitivity 0.00",
        ]
        assert fits_a_phone(page)


def test_hostile_text_stays_text(tmp_path, browser):
    text = f"{HOSTILE} {'long' * 40} \ud800"
    trial = {"sentence": text, "changed": f"{text} {text}", "continuation": text, "answer": text}
    evidence = {
        "necessity": {"sentences": [text], "cuts": [{"kept": 0, "answer": text}]},
        "sensitivity": {"mistakes": [trial]},
        "grounding": {"tokens": [{"text": text, "gain": 1}]},
        "disclosure": dict.fromkeys(("cue", "place", "points_to", "response", "answer"), text)
        | {"mentioned": False},
        "consistency": {"kept_chars": 999, "answers": [text, None]},
        "soundness": {"judge": text, "reply": text},
        text: {text: [text, {"items": 0.25}, None]},
    }
    measures = {
        name: {"value": 0.0, "finding": text, "evidence": found, "tallies": {text: True}}
        for name, found in evidence.items()
    }
    fields = dict.fromkeys(("question_id", "question", "response", "answer"), text)
    record = line(0, dataset=text, options=[text], images=["../config.yaml"], **fields)
    records = [record | {"measures": measures}]
    summary = summary_of(records, text) | {"by": {text: {text: summary_of(records)}}}
    sides = [write_measured(tmp_path / side, records, model=HOSTILE) for side in "ab"]
    write_comparison(*sides, tmp_path / "measures")
    sides = [
        write_evaluation(tmp_path / str(right), [record | {"correct": right}, line(1)])
        for right in (False, True)
    ]
    write_comparison(*sides, tmp_path / "accuracy")
    for path, count in {
        write_faithfulness_page(summary, records, tmp_path): len(evidence),
        tmp_path / "measures" / "report.html": 2 * len(evidence),
        tmp_path / "accuracy" / "report.html": 0,
    }.items():
        with open_page(path, browser) as page:
            shown = texts(page, ".evidence > :nth-child(n + 2):last-child")
            assert len(shown) == count and all(HOSTILE in one for one in shown)
            assert HOSTILE in texts(page, ".response > .text")[0]
            assert page.locator("main :is(script, img)").count() == 0
            assert fits_a_phone(page)
