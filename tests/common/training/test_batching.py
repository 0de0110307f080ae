from hypothesis import given
from hypothesis import strategies as st

from common.models.prompt import Prompt
from common.training.batching import Example, count_tokens, deal, micro_batches

lengths = st.integers(1, 30)


@given(st.lists(st.tuples(lengths, st.lists(lengths, min_size=1, max_size=6))), st.integers(1, 200))
def test_batches_keep_the_budget_and_part_no_group_that_fits(shapes, budget):
    prompts = [Prompt("", (0,) * length, ()) for length, _ in shapes]
    groups = [
        [Example(prompt, (0,) * length) for length in responses]
        for prompt, (_, responses) in zip(prompts, shapes, strict=True)
    ]
    examples = [example for group in groups for example in group]
    batches = micro_batches(examples, budget)
    assert [example for batch in batches for example in batch] == examples
    assert all(count_tokens(batch) <= budget or len(batch) == 1 for batch in batches)
    for group in groups:
        if count_tokens(group) <= budget:
            assert any(set(group) <= set(batch) for batch in batches)


@given(st.lists(st.lists(lengths, min_size=1, max_size=6), max_size=8), st.integers(1, 8))
def test_workers_get_about_as_many_tokens_each(groups, workers):
    prompts = [Prompt("", (0,) * 10, ()) for _ in groups]
    examples = [
        Example(p, (0,) * n) for p, group in zip(prompts, groups, strict=True) for n in group
    ]
    hands = deal(examples, workers)
    assert len(hands) == workers and [example for hand in hands for example in hand] == examples
    # At worst one more response, and the prompts of the two groups at the ends.
    assert max(map(count_tokens, hands)) <= count_tokens(examples) / workers + 40 + 20
