"""Conversations, and questions about what a model is not shown."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.config.sections.dataset import ColumnsConfig
from common.data.datasets import load_dataset
from tests.common.data.loading import BLUE, RED, essence, png, read, settings, write

ASKED = "What colour?\nA. red\nB. blue"
EXPECTED = [("What colour?", ("red", "blue"), "A", [RED])]
PLAIN = {"question": ASKED, "answer": "A"}


def llava(*turns):
    return [{"from": role, "value": text} for role, text in turns]


def openai(*turns):
    names = {"human": "user", "gpt": "assistant"}
    return [{"role": names.get(role, role), "content": text} for role, text in turns]


@pytest.fixture
def read_rows(tmp_path):
    write(tmp_path / "red.png", png())
    write(tmp_path / "blue.png", png(BLUE))
    return lambda *rows, name="a.jsonl", **changes: read(
        write(tmp_path / name, list(rows)), **changes
    )


@pytest.mark.parametrize("form", [llava, openai])
@pytest.mark.parametrize("column", ["conversations", "messages"])
@pytest.mark.parametrize("reply", ["A", "red", "A. red", "The answer is A.", "<answer>A</answer>"])
def test_the_assistants_turn_is_the_gold(read_rows, form, column, reply):
    chat = form(("human", f"<image>\n{ASKED}"), ("gpt", reply))
    dataset = read_rows({column: chat, "image": "red.png"})
    assert (essence(dataset), dataset.notes) == (EXPECTED, [])


@pytest.mark.parametrize("printed", [json.dumps, repr])
def test_a_conversation_and_its_images_in_a_table(tmp_path, printed):
    write(tmp_path / "red.png", png())
    cells = [{"image": "red.png"}], llava(("human", ASKED), ("gpt", "A"))
    row = '","'.join(printed(cell).replace('"', '""') for cell in cells)
    file = write(tmp_path / "a.csv", f'Conversations,\nimages,conversations\n"{row}"\n')
    assert essence(read(file)) == EXPECTED


def test_a_reply_may_be_a_number_or_hold_the_rationale(read_rows):
    replies = 0, "<think>One and one.</think><answer>2</answer>"
    rows = [{"conversations": llava(("human", "Sum?"), ("gpt", reply))} for reply in replies]
    found = [(q.gold, q.rationale) for q in read_rows(*rows).questions]
    assert found == [("0", None), ("2", "One and one.")]


def test_a_reply_in_prose_is_pointed_out(read_rows):
    chat = llava(("human", "How many?"), ("gpt", "There are two squares in this picture."))
    (note,) = read_rows({"conversations": chat}).notes
    assert "whole reply" in note


def test_a_column_of_golds_wins_over_the_reply(read_rows):
    row = {"messages": openai(("human", ASKED), ("gpt", "B")), "image": "red.png"}
    dataset = read_rows(row | {"answer": "A"}, row | {"answer": None})
    assert "no gold" in dataset.skipped.pop().reason
    assert essence(dataset) == EXPECTED and "assistant is dropped" in dataset.notes[0]


def test_of_several_questions_the_first_is_asked_and_the_rest_are_counted(read_rows):
    first = ("human", f"<image>{ASKED}"), ("gpt", "A")
    row = {"conversations": llava(*first, ("human", "Why?"), ("gpt", "It is.")), "image": "red.png"}
    later = llava(*first, ("human", "And <image>?"), ("gpt", "B"))
    two_images = {"conversations": later, "image": ["red.png", "blue.png"]}
    dataset = read_rows(row, two_images, row | {"answer": "A"})
    assert "2 turns of the user" in dataset.skipped.pop().reason
    assert "images in a later turn" in dataset.skipped.pop().reason
    assert essence(dataset) == EXPECTED
    assert [note.split()[4] for note in dataset.notes] == ["user", "assistant"]


def test_dropped_system_turns_are_counted_in_each_file_of_a_run(tmp_path):
    plain = {"messages": openai(("human", ASKED)), "answer": "A"}
    turn = plain | {"messages": openai(("system", "Be brief."), ("human", ASKED))}
    train = write(tmp_path / "a.jsonl", [plain, turn, plain | {"system": "Be brief."}])
    second = write(tmp_path / "b.jsonl", [turn])
    notes = load_dataset(settings("file", train, validation_path=str(second))).notes
    remark = "A turn of the system is dropped from the chat (prompt.row_system=true uses it)"
    assert notes == [
        f"{remark}, for 2 of 3 questions in {train}.",
        f"{remark}, for 1 of 1 questions in {second}.",
    ]


@given(st.lists(st.sampled_from(["system", "human", "gpt", "tool"]), max_size=6))
def test_every_turn_is_used_or_reported(tmp_path_factory, roles):
    chat = llava(*((role, f"{role} {n}") for n, role in enumerate(roles)))
    rows = [{"conversations": chat}, PLAIN]
    dataset = read(write(tmp_path_factory.getbasetemp() / "turns.jsonl", rows))
    if dataset.skipped:
        assert roles[:2] != ["human", "gpt"] or "tool" in roles or "system" in roles
        return
    question = dataset.questions[0]
    assert question.text == f"human {roles.index('human')}"
    role, number = question.gold.split()
    assert role == "gpt" and roles[: int(number)].count("human") == 1
    assert bool(dataset.notes) == (len(roles) > 2)


@pytest.mark.parametrize(
    "cell", [{"image": "red.png"}, {"type": "image_url", "image_url": {"url": "red.png"}}]
)
def test_an_image_inside_an_object(read_rows, cell):
    assert essence(read_rows(PLAIN | {"images": [cell]})) == EXPECTED


def test_images_beside_a_turns_text(read_rows):
    turn = {"role": "user", "content": ASKED, "images": ["red.png"]}
    assert essence(read_rows({"messages": [turn], "answer": "A"})) == EXPECTED


def test_a_named_column_of_images_wins_over_the_chats_and_a_missing_one_is_named(read_rows):
    parts = [{"type": "image", "image": "blue.png"}, {"type": "text", "text": ASKED}]
    row = {"messages": openai(("human", parts)), "answer": "A", "crop": "red.png"}
    dataset = read_rows(row, columns=ColumnsConfig(images=("crop", "corp")))
    assert essence(dataset) == EXPECTED and "`corp` is missing" in dataset.notes[0]


@pytest.mark.parametrize(
    "medium",
    [
        {"videos": ["clip.mp4"]},
        {"Video": 4010069381},
        {"videoID": "fFjv93ACGo8"},
        {"videos": [["1.png", "2.png"]]},
        {"audio": {"path": "a.wav", "bytes": None}},
        {"audio_path": "a.wav", "image": "red.png"},
        {"file_name": "clip.MP4"},
        {"scan": ["room.ply"]},
        {"question": f"<video>\n{ASKED}"},
        {"question": f"<image><audio>{ASKED}", "image": "red.png"},
        {"question": f"Picture 1: <img>red.png</img>\n{ASKED}"},
        {"messages": openai(("human", [{"type": "video", "video": "clip.mp4"}]))},
    ],
    ids=range(12),
)
def test_a_question_is_not_asked_without_its_medium(read_rows, medium):
    dataset = read_rows(PLAIN, PLAIN | medium)
    (skipped,) = dataset.skipped
    assert (skipped.id, skipped.is_bad) == ("2", True) and "video" in skipped.reason


@pytest.mark.parametrize(
    "fields",
    [
        *({"videos": empty} for empty in (None, [], "", "[]", False)),
        {"video_id": "abc", "source": "abc.mp4", "image": "red.png"},
        {"question": "What does the <video> tag do?", "options": ["<video>", "b"]},
        {"question": "Which is a film?", "options": ["a.txt", "a.mp4"]},
    ],
    ids=range(8),
)
def test_a_mention_of_a_video_is_no_video(read_rows, fields):
    assert len(read_rows(PLAIN | fields).questions) == 1


def test_naming_the_images_says_that_a_video_is_only_their_source(read_rows):
    row = PLAIN | {"video": "clip.mp4", "image": "red.png"}
    assert not read_rows(row).questions
    assert essence(read_rows(row, columns=ColumnsConfig(images="image"))) == EXPECTED


def test_a_role_may_be_typed_loosely(read_rows):
    chat = llava((" Human ", ASKED), ("GPT", "A"))
    assert essence(read_rows({"conversations": chat, "image": "red.png"})) == EXPECTED


@pytest.mark.parametrize("column", ["conversations", "solution"])
@pytest.mark.parametrize("reply", ["<think>Hm.</think>{}", "Answer: {}", "Hm.\nThe answer is {}."])
@pytest.mark.parametrize(("asked", "gold"), [("How many?", "3"), (ASKED, "B")])
def test_a_gold_loses_its_reasoning_and_its_announcement(read_rows, column, reply, asked, gold):
    reply = reply.format(gold)
    chat = {"conversations": llava(("human", asked), ("gpt", reply))}
    row = chat if column == "conversations" else {"question": asked, column: reply}
    assert read_rows(row).questions[0].gold == gold


def test_a_system_column_beside_a_plain_question_is_named(read_rows):
    assert "`system` is not put into" in read_rows(PLAIN | {"system": "Use base 8."}).notes[0]


@pytest.mark.parametrize("cell", [{"bytes": None, "path": None}, [None], 0, "N/A", "null"])
def test_an_empty_cell_of_any_shape_is_no_video(read_rows, cell):
    assert essence(read_rows(PLAIN | {"image": "red.png", "video": cell})) == EXPECTED


@pytest.mark.parametrize("row", [{"media": {"path": "a.mp4"}}, {"context": "See: <video> there"}])
def test_a_video_is_found_inside_a_cell_and_after_a_colon(read_rows, row):
    assert "video" in read_rows(PLAIN, PLAIN | row).skipped[0].reason
