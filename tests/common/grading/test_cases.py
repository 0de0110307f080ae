"""Answers that were once misgraded, as `task=score` grades them."""

from tests.helpers import read_jsonl, run_here


def test_each_known_case_is_paid_as_it_should_be(tmp_path, shared_data):
    source = shared_data.with_name("cases") / "grading.jsonl"
    scores = read_jsonl(run_here(tmp_path, "task=score", f"input={source}") / "scores.jsonl")
    graded = list(zip(read_jsonl(source), scores, strict=True))
    assert graded
    assert [case for case, score in graded if score["terms"]["accuracy"] != case["paid"]] == []
