import base64
import io
import json

import pytest
from PIL import Image

from tests.browser import in_view, open_page
from tests.common.audit.evaluations import evaluated
from tests.helpers import read_jsonl, read_summary, run_here

HOSTILE = "</p></script><script>alert(1)</script><img src='beside.png'>\"&amp;{{7*7}}"


@pytest.fixture
def evaluation(tmp_path):
    return evaluated(tmp_path / "eval", "dataset.limit=12", is_right=lambda number: number % 2 == 0)


def audit(folder, source, *overrides):
    return run_here(folder, "task=audit", f"input={source}", *overrides) / "audit.html"


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def export(page, path):
    with page.expect_download() as download:
        press(page, "e")
    download.value.save_as(path)
    return json.loads(path.read_bytes())


def shown(page, selector):
    return page.locator(f".case:visible {selector}").all_text_contents()


def test_marks_survive_a_reload_and_their_export_gives_the_rate(tmp_path, evaluation, browser):
    marks = tmp_path / "marks.json"
    with open_page(audit(tmp_path / "audit", evaluation, "task.questions=5"), browser) as page:
        first = shown(page, ".name")
        press(page, "u s s ArrowLeft U s ArrowLeft c")
        page.reload()
        assert page.inner_text("#progress") == "3 / 5 marked"
        assert page.inner_text("#place") == "Question 4 of 5"
        press(page, "s ArrowLeft ArrowLeft ArrowLeft ArrowLeft ArrowLeft")
        assert shown(page, "[aria-pressed=true]") == ["Unsound U"]
        exported = export(page, marks)
    assert exported["format_version"] == 1 and [exported["marks"][0]["question_id"]] == first
    assert [entry["mark"] for entry in exported["marks"]] == ["unsound", "sound"] * 2
    # A fresh profile stands for another machine, where only the file knows the marks.
    again = audit(tmp_path / "audit", evaluation, "task.questions=5", f"task.marks={marks}")
    assert read_summary(again.parent)["models"]["tiny"]["overall"] == {
        "drawn": 5,
        "marked": 4,
        "unsound": 2,
        "unfaithful": 0.5,
        "unfaithful_interval": pytest.approx([0.15, 0.85], abs=1e-4),
    }
    with open_page(again, browser) as page:
        assert "50.0%\t15.0% to 85.0%" in page.inner_text("#rates")
        assert page.inner_text("#place") == "Question 5 of 5" and page.is_hidden("#done")
        page.click(".case:visible button[data-mark=sound]")
        assert page.is_visible("#done")
        press(page, "c")
        press(page, "ArrowLeft c")
        page.reload()
        assert page.inner_text("#progress") == "3 / 5 marked"


def test_shortcuts_held_keys_and_double_clicks_mark_nothing_unread(tmp_path, evaluation, browser):
    with open_page(audit(tmp_path / "audit", evaluation), browser) as page:
        press(page, "Alt+s Meta+u")
        for _ in range(3):
            page.keyboard.down("s")
        page.dblclick(".case:visible button[data-mark=unsound]")
        assert page.inner_text("#progress") == "2 / 6 marked"
        assert page.inner_text("#last") == "last: unsound"


def test_two_tabs_keep_each_others_marks(tmp_path, evaluation, browser):
    with open_page(audit(tmp_path / "audit", evaluation), browser) as page:
        other = page.context.new_page()
        other.goto(page.url)
        press(other, "ArrowRight s")
        page.locator("#progress", has_text="1 / 6").wait_for()
        press(page, "u")
        assert len(export(page, tmp_path / "marks.json")["marks"]) == 2


def test_a_browser_that_stores_nothing_says_so_and_still_exports(tmp_path, evaluation, browser):
    with open_page(audit(tmp_path / "audit", evaluation), browser) as page:
        assert page.is_hidden("#unsaved")
        page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
        press(page, "u")
        assert page.is_visible("#unsaved")
        assert len(export(page, tmp_path / "marks.json")["marks"]) == 1


def test_two_models_stand_side_by_side_and_only_right_answers_take_marks(tmp_path, browser):
    before = evaluated(tmp_path / "a", "dataset.limit=4", is_right=lambda n: n < 1, words="Old")
    after = evaluated(tmp_path / "b", "dataset.limit=4", is_right=lambda n: n < 3, words="New")
    both, marks = f"[{before},{after}]", tmp_path / "marks.json"
    with open_page(audit(tmp_path / "audit", both), browser) as page:
        for _ in range(4):
            (name,) = shown(page, ".name")
            assert shown(page, ".response .text") == [f"Old {name}", f"New {name}"]
            left, right = (one.bounding_box() for one in page.locator(".response:visible").all())
            assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
            press(page, "u" if shown(page, ".current h3") == [str(before)] else "s")
        assert page.is_visible("#done")
        export(page, marks)
    models = read_summary(audit(tmp_path / "rates", both, f"task.marks={marks}").parent)["models"]
    overall = [models[str(folder)]["overall"] for folder in (before, after)]
    assert [(rate["marked"], rate["unfaithful"]) for rate in overall] == [(1, 1), (3, 0)]


def test_each_question_shows_its_own_images_and_its_text_as_text(tmp_path, browser):
    colours = {f"red{HOSTILE}": [(255, 0, 0)], "two": [(0, 255, 0), (0, 0, 255)], "none": []}
    rows = []
    for name, of_row in colours.items():
        for colour in of_row:
            Image.new("RGB", (60, 60), colour).save(tmp_path / f"{colour}.png")
        row = {"id": name, "question": HOSTILE, "options": [HOSTILE, "no"], "answer": "A"}
        rows.append(row | {"images": [f"{colour}.png" for colour in of_row]})
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    source = "dataset=file", f"dataset.path={tmp_path / 'rows.json'}"
    evaluation = evaluated(tmp_path / "eval", *source, words=HOSTILE)
    with open_page(audit(tmp_path / "audit", evaluation), browser) as page:
        for _ in colours:
            (name,) = shown(page, ".name")
            assert shown(page, ".text") == [HOSTILE, HOSTILE, "no", f"{HOSTILE} {name}"]
            images = page.locator(".case:visible img").all()
            for image, colour in zip(images, colours[name], strict=True):
                assert image.evaluate("(image) => image.naturalWidth") == 60
                encoded = base64.b64decode(image.get_attribute("src").partition(",")[2])
                pixel = Image.open(io.BytesIO(encoded)).getpixel((30, 30))
                assert pixel == pytest.approx(colour, abs=5)
            press(page, "s")
        marks = export(page, tmp_path / "marks.json")["marks"]
    assert {entry["question_id"] for entry in marks} == colours.keys()


def test_real_benchmarks_each_get_a_tab(tmp_path, shared_data, browser):
    absent = [f"~dataset.paths.{name}" for name in ("m3cot", "mmmu", "mathverse")]
    source = "dataset=benchmarks", f"dataset.path={shared_data}", "dataset.limit=3", *absent
    evaluation = evaluated(tmp_path / "eval", *source, is_right=lambda number: number >= 3)
    with open_page(audit(tmp_path / "audit", evaluation, "task.questions=2"), browser) as page:
        page.click("#benchmarks button:has-text('mathvision')")
        asked = {line["question_id"]: line for line in read_jsonl(evaluation / "predictions.jsonl")}
        assert asked[shown(page, ".name")[0]]["dataset"] == "mathvision"
        press(page, "s")
        tabs = page.locator("#benchmarks button").all_text_contents()
        assert tabs == ["scienceqa 0 / 0", "wemath 0 / 2", "mathvision 1 / 2"]
        press(page, "s n")
        assert page.inner_text("#benchmarks [aria-pressed=true]") == "wemath 0 / 2"


def test_the_buttons_stay_in_view_on_a_long_response(tmp_path, browser):
    long = "A step of the reasoning.\n" * 200
    both = [evaluated(tmp_path / n, "dataset.limit=2", words=n + long) for n in "ab"]
    with open_page(audit(tmp_path / "audit", "[{},{}]".format(*both)), browser) as page:
        # In the middle one, the toolbar takes two rows.
        for width in 1280, 820, 390:
            page.set_viewport_size({"width": width, "height": 700})
            page.evaluate(
                "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
            )
            page.evaluate("scrollTo(0, 3000)")
            assert [in_view(b) for b in page.locator(".current button").all()] == [True] * 3
            assert page.evaluate("document.documentElement.scrollWidth") == width
        page.click(".current button[data-mark=sound]")
        assert 0 < page.locator(".current .text").bounding_box()["y"] < 200
