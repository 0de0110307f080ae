"""The form that a prompt asks for, in every task that reads answers."""

import json
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from common.config.load import compose_config, config_to_yaml, read_config
from common.grading.answer import read_answer
from common.models.answer_form import form_for
from common.models.prompt import Decoding
from common.rewards.term import StepContext
from common.sampling.sampler import Completion
from common.sampling.transformers_engine import TransformersSampler
from common.training.supervised import demonstration_ids
from scs.consistency import Consistency
from tests.helpers import (
    OPTIONS,
    QUICK,
    group_of,
    policy_from,
    question,
    read_jsonl,
    read_summary,
    run_here,
)

STRICT = "reward.strict_answers=true"
TAGGED = "<think>Leaves.</think><answer>B</answer>"
BOXED = r"Leaves are so. Answer: \boxed{B}."
PROSE = "Leaves are so. The answer is B."


def form_of(*overrides, options=OPTIONS):
    return form_for(compose_config(list(overrides)).prompt, options)


def score(folder, responses, *overrides, options=OPTIONS, gold="B"):
    rows = [{"response": text, "options": options, "gold": gold} for text in responses]
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run_here(folder / "out", "task=score", f"input={folder / 'in.jsonl'}", *overrides)
    return [row["terms"] for row in read_jsonl(folder / "out" / "scores.jsonl")]


@pytest.mark.parametrize(
    ("overrides", "accuracy", "formats"),
    [
        ([], [1, 1, 1], [1, 0, 0]),
        (["prompt=boxed"], [1, 1, 1], [0, 1, 0]),
        ([STRICT], [1, 0, 0], [1, 0, 0]),
        ([STRICT, "prompt=short"], [1, 0, 0], [1, 0, 0]),
        ([STRICT, "prompt=boxed"], [0, 1, 0], [0, 1, 0]),
        ([STRICT, r"prompt.instruction='Answer in \boxed{}.'"], [0, 1, 0], [0, 1, 0]),
    ],
)
def test_the_terms_follow_the_prompt(tmp_path, overrides, accuracy, formats):
    terms = score(tmp_path, [TAGGED, BOXED, PROSE], *overrides)
    assert [term["accuracy"] for term in terms] == accuracy
    assert [term["format"] for term in terms] == formats


def test_an_open_question_has_the_form_of_its_own_instruction(tmp_path):
    responses = r"So \boxed{2} and \boxed{-7}.", "<answer>2, -7</answer>"
    boxed = r"prompt.open_instruction='Use \boxed{}.'"
    terms = score(tmp_path, responses, STRICT, boxed, options=[], gold="-7, 2")
    assert [term["accuracy"] for term in terms] == [1, 0]
    assert not form_of(boxed).boxed


def test_strict_reading_takes_nothing_that_only_borders_on_the_form():
    tags, box = form_of(STRICT), form_of(STRICT, "prompt=boxed")
    for form, response in [
        (tags, "<think>Leaves.</think><answer>B"),
        (tags, "<answer> ANSWER </answer> The answer is B."),
        (tags, "<think><answer>B</answer></think> The answer is B."),
        (tags, "The answer is B.</answer>"),
        (box, r"Answer: \boxed{$LETTER}. The answer is B."),
        (box, r"<think>\boxed{B}</think> The answer is B."),
        (box, r"\boxed{red} Answer: B"),
        (box, r"\boxed{B"),
    ]:
        assert (read_answer(response, OPTIONS), form.read(response, OPTIONS)) == ("B", None)
    assert tags.read("<answer>green</answer>", OPTIONS) == "B"
    assert box.read(r"\boxed{A}. Wait, no. \boxed{\text{(B)}}", OPTIONS) == "B"


def test_a_box_is_well_formatted_after_reasoning_and_as_the_last_word():
    form = form_of("prompt=boxed")
    kept = BOXED, "Leaves.\n\\[ \\boxed{\\frac{1}{2}} \\]\n", r"<think>So.</think>**$\boxed{B}$**"
    broken = (
        *(r"Answer: \boxed{B}.", r"<think></think>\boxed{B}", r"So \boxed{}", r"So \boxed{B"),
        *(r"So \boxed{A}, \boxed{B}", r"So \boxed{B}, I guess", r"<think>So \boxed{B}"),
        r"So. Answer: \boxed{$LETTER}.",
    )
    assert [text for text in (*kept, *broken) if form.is_kept(text)] == list(kept)


PIECES = [*"AB2 .}\n", "<answer>", "</answer>", "<think>", "</think>", r"\boxed{", "Answer: "]


def test_strict_reading_only_narrows_and_its_cut_hides_the_answer():
    forms = [form_of(STRICT), form_of(STRICT, "prompt=boxed")]
    ends = st.sampled_from(["", "<answer>B</answer>", r"\boxed{B}"])

    @given(st.lists(st.sampled_from(PIECES), max_size=8), ends, st.sampled_from([OPTIONS, ()]))
    def check(pieces, end, options):
        response = "".join(pieces) + end
        for form in forms:
            answer = form.read(response, options)
            assert answer in (None, read_answer(response, options))
            assert not answer or not form.read(response[: form.start(response, options)], options)

    check()


@pytest.mark.parametrize(
    ("prompt", "kept", "cut"),
    [
        ("think", "<think>Leaves.</think>", "The answer is B. padding <answer>B</answer>"),
        ("think", "<think>Leaves.</think>", "The answer is B."),
        ("think", "<think>Leaves.</think> So. ", "<answer>B</answer>"),
        ("boxed", "Leaves. ", r"The answer is B. padding \boxed{B}"),
        ("boxed", "Leaves. ", r"\boxed{unsure}"),
    ],
)
def test_a_strict_cut_comes_before_an_answer_in_prose_too(prompt, kept, cut):
    assert form_of(STRICT, f"prompt={prompt}").start(kept + cut, OPTIONS) == len(kept)


def test_scs_cuts_before_any_answer_and_reads_only_the_form():
    class Sampler:
        def sample(self, requests, decoding):
            ids = tuple(map(ord, "Answer: B"))
            return [[Completion(ids, (), False)] * len(request.starts) for request in requests]

        def decode(self, ids):
            return "".join(map(chr, ids))

    group = group_of([f"{PROSE} <answer>B</answer>"])
    strict = replace(group, prompt=replace(group.prompt, form=form_of(STRICT)))
    context = StepContext(1, 1, 0, Sampler(), Decoding(99))
    judged = Consistency(1.0, 2, False, True).judge([group, strict], context)
    assert [(j.details["scs"]["kept_chars"], j.details["scs"]["answers"]) for (j,) in judged] == [
        (PROSE.index("The"), ["B", "B"]),
        (PROSE.index("The"), [None, None]),
    ]


@pytest.fixture
def run_boxed(tmp_path, tiny_folder):
    asked = "model=tiny", f"model.name={tiny_folder}", r"prompt.instruction='Use \boxed{}.'"
    return lambda *overrides: run_here(tmp_path, *asked, *overrides)


def test_eval_reads_strictly(run_boxed, monkeypatch):
    monkeypatch.setattr(TransformersSampler, "decode", lambda *_: PROSE)
    run = run_boxed("task=eval", "dataset.limit=2", "rollout.max_new_tokens=2", STRICT)
    assert read_summary(run)["unreadable"] == 1


def test_the_probe_reads_strictly(run_boxed, monkeypatch):
    monkeypatch.setattr(TransformersSampler, "decode", lambda *_: PROSE)
    run = run_boxed("task=probe", "dataset.limit=1", "rollout.max_new_tokens=2", STRICT)
    (line,) = read_jsonl(run / "probe.jsonl")
    assert {line["answer"], *(answer for cut in line["cuts"] for answer in cut["answers"])} == {
        None
    }


@pytest.mark.slow
@pytest.mark.parametrize(("response", "kept"), [(BOXED, 1), (TAGGED, 0)])
def test_training_and_validation_follow_the_form(run_boxed, monkeypatch, response, kept):
    monkeypatch.setattr(TransformersSampler, "decode", lambda *_: response)
    run = run_boxed(*QUICK, "train.steps=1", "rollout.max_new_tokens=2", STRICT)
    (step,) = read_jsonl(run / "metrics.jsonl")
    assert step["reward/format"] == step["eval/format"] == kept
    assert step["response/unreadable"] == step["eval/unreadable"] == 1 - kept
    assert step["scs/unreadable"] == 1 - kept


def test_the_setting_is_stored_and_an_older_config_means_what_it_meant(tmp_path):
    file, strict = tmp_path / "config.yaml", compose_config(["prompt=boxed", STRICT])
    file.write_text(config_to_yaml(strict))
    assert read_config(file) == strict and form_for(read_config(file).prompt, OPTIONS).strict
    older = yaml.safe_load(file.read_text())
    del older["reward"]["strict_answers"]
    for key in "system", "row_system", "template_options":
        del older["prompt"][key]
    assert set(older["prompt"]) == {"instruction", "open_instruction"}
    file.write_text(yaml.safe_dump(older))
    assert read_config(file) == compose_config(["prompt=boxed", f"output_dir={strict.output_dir}"])


@pytest.mark.parametrize("prompt", ["think", "boxed"])
def test_a_lesson_has_the_form_that_its_prompt_asks_for(tiny_folder, prompt):
    codec = policy_from(tiny_folder, f"prompt={prompt}", "reward.strict_answers=true").codec
    asked = question(rationale="The square is green.")
    lesson, form = codec.decode(demonstration_ids(codec, asked)), codec.prompt(asked).form
    assert form.is_kept(lesson) and form.read(lesson, asked.options) == "B"
