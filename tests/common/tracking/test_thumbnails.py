from dataclasses import replace

from PIL import Image

from common.data.question import Question
from common.data.responses import read_responses
from common.files import write_jsonl
from common.tracking.thumbnails import ILLUSTRATED_QUESTIONS, MAX_PIXELS, illustrate


def asking(name, *colours):
    images = tuple(Image.new("RGB", (1200, 600), colour) for colour in colours)
    return Question(name, "Which?", ("x", "y"), "A", images)


def lines_of(asked):
    return [
        {"question_id": question.id, "response": "A", "options": question.options}
        for question in asked
        for _ in range(2)
    ]


def test_the_first_questions_get_small_copies_in_their_order(tmp_path):
    asked = [asking(str(n), "red", "blue") for n in range(ILLUSTRATED_QUESTIONS + 1)]
    lines = illustrate(lines_of(asked), asked, tmp_path)
    assert ["images" in line for line in lines] == [True] * 2 * ILLUSTRATED_QUESTIONS + [False] * 2
    red, blue = (Image.open(tmp_path / path) for path in lines[0]["images"])
    assert red.getpixel((0, 0))[0] > 250 and blue.getpixel((0, 0))[2] > 250
    assert red.width * red.height <= MAX_PIXELS and red.width // red.height == 2


def test_an_image_is_stored_once_and_has_the_same_path_in_any_run(tmp_path):
    first = asking("first", "red")
    asked = [first, replace(first, id="again"), asking("text only")]
    (one := tmp_path / "one").mkdir()
    (other := tmp_path / "other").mkdir()
    lines = illustrate(lines_of(asked), asked, one)
    assert lines == illustrate(lines_of(asked), asked, other)
    assert len(list((one / "images").iterdir())) == 1
    assert lines[-1]["images"] == []


def test_illustrated_lines_can_be_scored(tmp_path):
    asked = [asking("q", "red")]
    write_jsonl(tmp_path / "step.jsonl", illustrate(lines_of(asked), asked, tmp_path))
    assert [question.id for question, _ in read_responses(tmp_path / "step.jsonl")] == ["q", "q"]


def test_a_supervised_step_stores_nothing(tmp_path):
    assert illustrate([], [asking("q", "red")], tmp_path) == []
    assert not any(tmp_path.iterdir())
