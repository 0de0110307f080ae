"""A row's own system turn, with and without `prompt.row_system`."""

import hashlib
import json
from dataclasses import replace

import pytest

from common.data.datasets import load_dataset, load_evaluation
from common.data.question import digest_questions
from tests.common.data.loading import settings, write

PLAIN = {"question": "What is 2 + 2?", "options": ["3", "4"], "answer": "B"}
USER = {"role": "user", "content": PLAIN["question"]}


def chat(*system, role="system"):
    return PLAIN | {"messages": [*({"role": role, "content": one} for one in system), USER]}


@pytest.fixture
def read(tmp_path):
    def read(*rows, row_system=True, **changes):
        config = settings("file", write(tmp_path / "q.jsonl", rows), **changes)
        return load_evaluation(config, row_system)

    return read


@pytest.mark.parametrize(
    ("row", "system"),
    [
        (chat(" Be brief.\n"), "Be brief."),
        (chat([{"type": "text", "text": "Be brief."}]), "Be brief."),
        (chat("Be brief.", role="developer"), "Be brief."),
        (chat("Be brief.", "Be kind."), "Be brief.\n\nBe kind."),
        (chat("Be brief.") | {"system": "Other."}, "Be brief."),
        (chat() | {"system": "Be brief."}, "Be brief."),
        (PLAIN | {"system": "", "System Prompt": "Be brief."}, "Be brief."),
        (chat(None), None),
        (PLAIN | {"system": " "}, None),
    ],
)
def test_it_is_read_only_if_asked_for_and_changes_nothing_else(read, row, system):
    used, dropped = read(row), read(row, row_system=False)
    assert used.questions[0].system == system and not used.notes
    assert dropped.questions == [replace(used.questions[0], system=None)]
    assert ["prompt.row_system=true" in note for note in dropped.notes] == [True] * bool(system)


@pytest.mark.parametrize(
    "row",
    [
        chat([{"type": "image"}]),
        chat([{"type": "audio"}]),
        chat("x" * 100_001),
        PLAIN | {"system": [1]},
    ],
)
def test_a_bad_one_spoils_its_row_only_if_asked_for(read, row):
    assert "its system turn cannot be used" in read(PLAIN, row).skipped[0].reason
    assert len(read(PLAIN, row, row_system=False).questions) == 2


def test_one_after_the_question_is_still_dropped(read):
    dataset = read(PLAIN | {"messages": [USER, {"role": "system", "content": "Late."}]})
    assert dataset.questions[0].system is None and "system is dropped" in dataset.notes[0]


def test_a_column_with_another_role_is_no_system_turn(read):
    columns = replace(settings("file").columns, context="system")
    (asked,) = read(PLAIN | {"system": "A pulley."}, columns=columns).questions
    assert asked.system is None and asked.text.startswith("A pulley.")


def test_it_counts_as_data_only_if_asked_for(read):
    def digests(row_system):
        rows = chat(), chat("Be brief."), chat("Be kind.")
        return {digest_questions(read(row, row_system=row_system).questions) for row in rows}

    released = json.dumps([["1", PLAIN["question"], PLAIN["options"], "B", None, []]])
    assert digests(False) == {hashlib.sha256(released.encode()).hexdigest()} < digests(True)
    assert len(digests(True)) == 3


def test_a_validation_file_has_its_system_turns_too(tmp_path):
    first, second = (write(tmp_path / f"{name}.jsonl", [chat(name)]) for name in "ab")
    dataset = load_dataset(settings("file", first, validation_path=str(second)), row_system=True)
    assert [asked.system for asked in dataset.questions] == ["a", "b"] and not dataset.notes
