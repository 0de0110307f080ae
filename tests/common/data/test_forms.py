"""The rows of other frameworks."""

import base64
import json
import tracemalloc

import numpy as np
import pytest

from common.data.forms import COLUMNS
from common.errors import UserError
from tests.common.data.loading import BLUE, RED, embedded, essence, png, read, write

ASKED = "What colour?\nA. red\nB. blue"
EXPECTED = [("What colour?", ("red", "blue"), "A", [RED])]
VERL_INSTRUCTION = (
    " You FIRST think about the reasoning process as an internal monologue and then provide the "
    "final answer. The reasoning process MUST BE enclosed within <think> </think> tags. The final "
    "answer MUST BE put in \\boxed{}."
)


def encoded(colour):
    return base64.b64encode(png(colour)).decode()


def user(*parts):
    return {"role": "user", "content": list(parts)}


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize("column", ["message", "messages"])
@pytest.mark.parametrize("mark", ["", "<image>\n"])
def test_openrlhf(tmp_path, column, mark):
    image = {"type": "image", "image": write(tmp_path / "a b.png", png()).as_uri()}
    chat = [{"role": "system", "content": "Think."}, user(text(mark + ASKED), image)]
    row = {column: json.dumps(chat), "question": "What colour?", "answer": "$\\boxed{A}$"}
    assert essence(read(write(tmp_path / "a.jsonl", [row]))) == EXPECTED


def test_verl(tmp_path):
    rows = [
        {
            "data_source": "geo",
            "prompt": [{"role": "user", "content": f"<image>{asked}{VERL_INSTRUCTION}"}],
            "images": [embedded()],
            "reward_model": {"style": "rule", "ground_truth": gold},
            "extra_info": {"split": "train", "index": 0, "answer": gold, "question": asked},
        }
        for asked, gold in [(ASKED, "A"), ("Find x.", "3")]
    ]
    dataset = read(write(tmp_path / "train.parquet", rows))
    assert essence(dataset) == [*EXPECTED, ("Find x.", (), "3", [RED])]
    assert list(dataset.questions[0].columns) == ["data_source", "reward_model", "extra_info"]


@pytest.mark.parametrize(
    "image", [embedded(), {"bytes": png()}, png(), "sub\\red.png"], ids=range(4)
)
def test_easyr1(tmp_path, image):
    write(tmp_path / "elsewhere" / "sub" / "red.png", png())
    rows = [
        {"problem": f"<image>{ASKED}", "answer": "A", "images": [image]},
        {"problem": "1 + 1?", "answer": "2", "images": []},
    ]
    dataset = read(write(tmp_path / "a.parquet", rows), image_folder=str(tmp_path / "elsewhere"))
    assert essence(dataset) == [*EXPECTED, ("1 + 1?", (), "2", [])]


@pytest.mark.parametrize("prompt", [ASKED, [user({"type": "image"}, text(ASKED))]])
def test_trl(tmp_path, prompt):
    solution = "<think>It is red.</think><answer>A</answer>"
    rows = [{"prompt": prompt, "image": embedded(), "solution": solution}]
    dataset = read(write(tmp_path / "a.parquet", rows))
    assert essence(dataset) == EXPECTED
    (question,) = dataset.questions
    assert (question.rationale, question.columns["solution"]) == ("It is red.", solution)


def test_a_chat_with_a_data_url_or_several_turns(tmp_path):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(RED)}"}}
    turn = user(image, text(ASKED))
    rows = [{"messages": chat, "answer": "red"} for chat in ([turn], [turn, turn])]
    dataset = read(write(tmp_path / "a.json", rows))
    assert "2 turns of the user" in dataset.skipped.pop().reason
    assert essence(dataset) == EXPECTED


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("column", COLUMNS["question"])
def test_a_chat_under_any_name_of_the_question(tmp_path, column, as_text):
    chat = [{"role": "user", "content": ASKED}]
    row = {column: json.dumps(chat) if as_text else chat, "label": "A", "image": encoded(RED)}
    assert essence(read(write(tmp_path / "q.jsonl", [row]))) == EXPECTED


def test_vlmevalkit(tmp_path):
    # Pillow reads past what follows the picture, and the cell is above csv's default limit.
    large = base64.b64encode(png(BLUE) + bytes(200_000)).decode()
    table = [
        "index\timage\tquestion\thint\tA\tB\tC\tanswer\tsplit\tl2-category",
        '1\t2\tShared?\t"Line\nbreak"\tNone\tno\t\tA\tvalidation\tx',
        f"2\t{large}\tOwn?\t\t1\t2\t3\tC\tdev\tx",
        f"3\t{[encoded(RED), encoded(BLUE)]}\tBoth?\t\ty\tn\t\tB\tvalidation\tx",
        "4\t\tNone?\t\t\t\t\t12\tvalidation\tx",
        "5\t9\tLost?\t\ty\tn\t\tB\tvalidation\tx",
    ]
    dataset = read(
        file := write(tmp_path / "MMMU_DEV_VAL.tsv", "\n".join(table)), split="validation"
    )
    assert "index 9" in dataset.skipped.pop().reason
    assert essence(dataset) == [
        ("Line\nbreak\nShared?", ("None", "no"), "A", [BLUE]),
        ("Both?", ("y", "n"), "B", [RED, BLUE]),
        ("None?", (), "12", []),
    ]
    everything = read(file)
    assert [question.id for question in everything.questions] == ["1", "2", "3", "4"]
    assert "dataset.split chooses" in everything.notes[0]


def test_paths_in_a_cell_are_found_beside_the_file(tmp_path):
    write(tmp_path / "red.png", png())
    write(tmp_path / "images" / "blue, dark.jpeg", png(BLUE))
    table = "Index,question,images,answer\n1,Sum?,red.png; blue, dark.jpeg,3".replace(",", "\t")
    file = write(tmp_path / "a.tsv", table.replace("\t dark", ", dark"))
    assert essence(read(file)) == [("Sum?", (), "3", [RED, BLUE])]


def test_embedded_images_are_not_kept_in_memory(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"question": "?!", "answer": "1", "image": png() + rng.bytes(10**5)} for _ in range(200)
    ]
    file = write(tmp_path / "a.parquet", rows)
    read(file)
    tracemalloc.start()
    dataset = read(file)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 10**6 and essence(dataset) == [("?!", (), "1", [RED])] * 200


def test_the_hubs_image_folder(tmp_path):
    write(tmp_path / "train/1.png", png())
    write(
        tmp_path / "train/metadata.jsonl",
        [{"file_name": "1.png", "question": ASKED, "answer": "A"}],
    )
    assert essence(read(tmp_path)) == EXPECTED


def test_a_column_that_may_hold_the_pictures_is_pointed_out(tmp_path):
    row = {"file_name": "book.pdf", "question": ASKED, "answer": "A"}
    assert read(write(tmp_path / "a.jsonl", [row])).notes == []
    dataset = read(write(tmp_path / "a.jsonl", [row | {"figure": "1.PNG"}]))
    assert essence(dataset)[0][3] == [] and "If `figure` holds" in dataset.notes[0]


@pytest.mark.parametrize(
    "names",
    ["Option 1,Option 2", "option1,option2", "choice_0,choice_1", "optionA,optionB", "opa,opb"],
)
def test_a_column_for_each_option(tmp_path, names):
    file = write(tmp_path / "a.csv", f"Question,{names},Correct Answer\nWhat colour?,red,blue,A\n")
    assert essence(read(file)) == [("What colour?", ("red", "blue"), "A", [])]


def test_a_table_that_pandas_or_datasets_saved_with_their_defaults(tmp_path):
    import datasets

    rows = [{"question": f"{n}?", "options": ["x", "y's", "z"], "answer": "B"} for n in range(3)]
    table = datasets.Dataset.from_list(rows)
    table.to_csv(tmp_path / "a.csv")
    table.to_pandas().to_json(tmp_path / "a.json")
    clean = essence(read(write(tmp_path / "a.jsonl", rows)))
    assert essence(read(tmp_path / "a.csv")) == essence(read(tmp_path / "a.json")) == clean
    table.save_to_disk(tmp_path / "saved")
    with pytest.raises(UserError, match="Export it with to_parquet"):
        read(tmp_path / "saved")


def test_operands_are_not_options(tmp_path):
    file = write(tmp_path / "a.csv", "question,op1,op2,answer\nWhat is 5*1?,5,1,5\n")
    assert essence(read(file)) == [("What is 5*1?", (), "5", [])]


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"question": "Is it? A: yes, B: no, C: nan, D: nan", "answer": "B"}, ("yes", "no")),
        ({"A": "yes", "B": "no", "C": "nan", "answer": "no"}, ("yes", "no")),
        ({"A": "0", "B": "inf", "C": "nan", "D": "nan", "answer": "C"}, ("0", "inf", "nan")),
        ({"A": "0", "B": "inf", "C": "NaN", "answer": "A"}, ("0", "inf", "NaN")),
        ({"options": ["0", "inf", "nan"], "answer": "A"}, ("0", "inf", "nan")),
    ],
)
def test_nan_is_an_option_only_where_it_was_meant(tmp_path, row, options):
    dataset = read(write(tmp_path / "a.jsonl", [{"question": "Which?"} | row]))
    assert dataset.questions[0].options == options
