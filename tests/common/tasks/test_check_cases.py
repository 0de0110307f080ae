"""What `task=check` says of files that have gone wrong elsewhere."""

import json
import re

import pytest
from PIL import Image

from common.errors import UserError
from tests.common.data.loading import BLUE, RED, png, read, write
from tests.helpers import read_jsonl, run_here

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
ROW = {"question": "Colour?", "options": ["red", "blue"], "answer": "A", "image": "red.png"}


@pytest.fixture
def check(tmp_path, tiny_folder):
    write(tmp_path / "red.png", png())

    def check(file, *overrides):
        model = "model=tiny", f"model.name={tiny_folder}"
        data = "dataset=file", f"dataset.path={file}", "dataset.max_skipped=0.9"
        return run_here(tmp_path / f"of_{file.stem}", "task=check", *model, *data, *overrides)

    return check


@pytest.mark.slow
def test_each_shared_case_gives_what_is_expected(check, shared_data):
    folder = shared_data.parent / "cases" / "files"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if "refused" in expected:
            with pytest.raises(UserError, match=expected["refused"]):
                check(folder / name)
            continue
        out = check(folder / name)
        lines = read_jsonl(out / "questions.jsonl")
        found = [{key: line[key] for key in ("options", "gold", "images")} for line in lines]
        assert found == expected["questions"], name
        # The reason begins with the file's name, which must not be what holds the word.
        reasons = [row["reason"].split(": ", 1)[1] for row in read_jsonl(out / "skipped.jsonl")]
        assert [expected["skipped"] in why for why in reasons] == [True] * ("skipped" in expected)


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv", "tsv", "parquet", "xlsx"])
def test_a_pointer_in_place_of_a_data_file_is_named(tmp_path, suffix):
    with pytest.raises(UserError, match=rf"q\.{suffix}.*Git LFS pointer.*git lfs pull"):
        read(write(tmp_path / f"q.{suffix}", POINTER))


def test_so_is_one_in_place_of_a_problem(tmp_path):
    write(tmp_path / "test/1/data.json", POINTER)
    assert "Git LFS pointer" in read(tmp_path, "geometry3k").skipped[0].reason


def test_so_is_one_in_place_of_an_image(check, tmp_path):
    write(tmp_path / "large.png", POINTER)
    images = [{"path": "large.png", "bytes": None}, {"path": None, "bytes": POINTER.encode()}]
    out = check(write(tmp_path / "q.parquet", [ROW | {"image": image} for image in images]))
    reasons = [row["reason"] for row in read_jsonl(out / "skipped.jsonl")]
    assert ["Git LFS pointer" in reason for reason in reasons] == [True, True]


def test_check_shows_a_prompt_token_for_token_and_names_what_it_lacks(
    check, tmp_path, tiny, capsys
):
    chat = [{"role": "system", "content": "Be a pirate."}, {"role": "user", "content": "Colour?"}]
    rows = [ROW | {"image": None}, ROW | {"messages": chat}]
    check(file := write(tmp_path / "q.jsonl", rows), "train.eval_every=0", "model.max_pixels=50176")
    said = capsys.readouterr().out
    assert "Warning: A turn of the system is dropped from the chat (prompt.row_system=true" in said
    assert "uses it), for 1 of 2" in said
    shown = re.search(r"(?s)The prompt of 2, as the model gets it:\n(.*)\n\nTo train on", said)[1]
    expanded, runs = re.subn(r"\[(\S+) x (\d+)\]", lambda run: run[1] * int(run[2]), shown)
    assert runs == 1 and "pirate" not in shown
    assert tiny.codec.encode(expanded) == tiny.codec.prompt(read(file).questions[1]).ids


def test_check_names_images_that_are_seen_in_part_or_cannot_be_compared(check, tmp_path, capsys):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in (RED, BLUE))
    first.save(tmp_path / "moving.gif", save_all=True, append_images=[second])
    other = write(tmp_path / "other.jsonl", [ROW | {"image": "gone.png"}])
    file = write(tmp_path / "q.jsonl", [ROW, ROW | {"image": "moving.gif"}])
    check(file, f"+task.against.file={other}")
    said = capsys.readouterr().out
    assert f"several pages: 1, such as {file}, line 2" in said
    assert f"missing: 1, such as {tmp_path / 'gone.png'}" in said
