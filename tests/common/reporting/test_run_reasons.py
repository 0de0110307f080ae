"""What a run's page says of each response's reward, and the links to one response."""

import pytest

from common.assembly.rewards import build_reward
from common.config.load import compose_config, config_to_yaml
from common.data.question import Question
from common.files import write_jsonl
from common.reporting.run_report import write_run_report
from common.tracking.metrics import rollout_records
from tests.browser import in_view, open_page
from tests.common.reporting.released import released
from tests.helpers import group_of, read_jsonl

RATIONALE = "The angles of a triangle add up to 180 degrees. So C is 180 - 50 - 60 = 70. <b>"
TRIANGLE = Question(
    "triangle",
    "In triangle ABC, angle A is 50 degrees and angle B is 60 degrees. Find angle C.",
    ("60", "70", "80", "110"),
    "B",
    (),
    rationale=RATIONALE,
)
REASONING = (
    "<think>The figure shows angles of 50 and 60 degrees. The angles of a triangle sum to 180 "
    "degrees. So angle C = 180 - 110 = 70. Let me verify. Let me check: 50 + 60 + 70 = 180. "
    "Let me check: 50 + 60 + 70 = 180.</think>"
)
LOOKS = """(sentences) => sentences.map((sentence) => [
    getComputedStyle(sentence, "::before").content.replaceAll('"', "").replace(/ +/g, " "),
    getComputedStyle(sentence).textDecorationStyle,
])"""


@pytest.fixture
def run(tmp_path):
    """Without its curves, which take most of a page's time."""
    run = released("single", tmp_path)
    (run / "metrics.jsonl").write_text("")
    return run


def workings(response):
    rows = response.locator(".working tr").all()
    return dict(row.locator("th, td").all_inner_texts() for row in rows)


def test_sentences_say_whether_and_why_they_were_paid(run, browser, minilm):
    config = compose_config(["reward=rlrr"])
    group = group_of([f"{REASONING}<answer>{letter}</answer>" for letter in "AB"], TRIANGLE)
    verdicts = build_reward(config.reward, [TRIANGLE]).judge([group], None)
    lines = rollout_records([group], verdicts, [[0, 0]])
    write_jsonl(run / "rollouts/step_000004.jsonl", lines)
    (run / "config.yaml").write_text(config_to_yaml(config))
    with open_page(write_run_report(run), browser) as page:
        right, wrong = page.locator(".response:visible").all()
        assert right.locator(".sentence").evaluate_all(LOOKS) == [
            ["+ paid · observe · first", "solid"],
            ["○ unpaid · no pattern", "dotted"],
            ["+ paid · deduce · first", "solid"],
            ["○ unpaid · verify · unrelated", "dotted"],
            ["+ paid · verify · first", "solid"],
            ["− charged · verify · repeat", "wavy"],
        ]
        first, *_ = wrong.locator(".sentence").evaluate_all(LOOKS)
        assert first == ["○ unpaid · observe · wrong answer", "dotted"]
        covered, reward = lines[1]["terms"]["alignment"], lines[1]["reward"]
        assert workings(right) == {
            "accuracy": "right: 1 × 1 = 1",
            "format": "well formatted: 1 × 0.5 = 0.5",
            "patterns": "3 of 6 paid (observe, deduce, verify): 0.5 × 0.1 = 0.05",
            "alignment": f"covers {covered:.0%} of the rationale: "
            f"{covered:.4g} × 0.1 = {covered / 10:.4g}",
            "redundancy": "1 of 6 sentences repeated: -0.1667 × 0.1 = -0.01667",
            "reward": f"1 + 0.5 + 0.05 + {covered / 10:.4g} − 0.01667 = {reward:.4g}",
        }
        assert page.inner_text(".case:visible .rationale").endswith(RATIONALE)
        legend = page.inner_text(".legend")
        assert all(f"\n{reason}\n" in legend for reason in ("unrelated", "repeat", "wrong answer"))


def test_a_link_opens_on_its_rollout_in_a_released_run(tmp_path, browser):
    run = released("single", tmp_path)
    with open_page(write_run_report(run), browser) as page:
        page.click("button[data-step='1']")
        assert "2 distinct of 4: 0.5 × 1.2 = 0.6" in page.inner_text(".case:visible")
        page.click("button[data-question='1']")
        last = page.locator(".response:visible").last
        shown, link = last.inner_text(), last.locator("a").evaluate("(link) => link.href")
        page.goto("about:blank")
        page.goto(link)
        assert page.inner_text(".linked") == shown and in_view(page.locator(".linked a"))
        assert page.locator("[aria-pressed=true]").all_inner_texts() == ["1", "2"]
        rollout = read_jsonl(run / "rollouts/step_000001.jsonl")[int(link.split("-")[-1]) - 1]
        assert page.text_content(".linked .text") == rollout["response"]
        assert f"reward {rollout['reward']:.4g}" in shown


def test_the_address_follows_the_page_and_the_page_the_address(run, browser):
    with open_page(write_run_report(run), browser) as page:
        address = page.url
        page.goto(f"{address}#step-2-line-1")
        page.wait_for_selector("#step-2-line-1.linked")
        page.click("button[data-step='3']")
        page.reload()
        assert page.get_attribute(".case:visible", "data-step") == "3"
        page.goto(f"{address}#step-2-line-99")
        assert "line 99 of rollouts/step_000002.jsonl" in page.inner_text("#absent:visible")
        assert in_view(page.locator("#absent")) and not page.locator(".linked").count()
