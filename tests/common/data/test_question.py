import base64

import pytest

from common.data.question import digest_questions
from tests.common.data.loading import BLUE, RED, png, read, write

ROW = {"question": "Which?", "options": ["red", "blue"], "answer": "A", "rationale": "I see it."}


def digest(folder, embeds=False, colour=RED, **changes):
    write(folder / "1.png", png(colour))
    image = base64.b64encode(png(colour)).decode() if embeds else "1.png"
    file = write(folder / "q.jsonl", [ROW | {"image": image} | changes])
    return digest_questions(read(file).questions)


@pytest.mark.parametrize("embeds", [False, True])
@pytest.mark.parametrize(
    "change",
    [{"colour": BLUE}, {"question": "What?"}, {"answer": "B"}, {"rationale": "A guess."}],
)
def test_a_digest_follows_the_content_and_not_its_place(tmp_path, embeds, change):
    original = digest(tmp_path / "here", embeds)
    assert digest(tmp_path / "moved", embeds) == original
    assert digest(tmp_path / "here", embeds, **change) != original


def test_a_missing_picture_has_a_digest_too(tmp_path):
    assert digest(tmp_path, image="gone.png") != digest(tmp_path)
