"""The largest batches that a config can bring to one worker."""

import math
from collections.abc import Sequence
from dataclasses import replace

from common.config.schema import Config
from common.config.sections.measures import trained_measures
from common.faithfulness.measures.necessity import KEPT_SHARES
from common.models.prompt import Prompt
from common.planning.rehearsal import BatchShape, Sampling
from common.training.batching import Example, as_trees, deal, micro_batches
from common.training.validation import QUESTIONS_AT_A_TIME

# An evaluation's questions for each worker. It bounds the images that are in memory, and the work
# that a kill loses.
MOST_AT_A_TIME = 256


def update_examples(config: Config, workers: int, shared: bool = True) -> list[Example]:
    """The first worker's share of an update whose responses all have the greatest length."""
    examples = _examples(config, _questions_per_update(config), config.rollout.max_new_tokens)
    return max(deal(examples, workers, shared), key=len)


def batch_shapes(examples: Sequence[Example], budget: int, shared: bool = True) -> list[BatchShape]:
    return [
        tuple(tuple(map(len, tree.branches)) for tree in as_trees(batch))
        for batch in micro_batches(examples, budget, shared)
    ]


def fullest_batches(config: Config, workers: int, shared: bool = True) -> set[BatchShape]:
    """Shorter responses can take more memory: they fill a micro-batch better, with more images."""
    rollout, budget, samples = config.rollout, config.train.micro_batch_tokens, _samples(config)
    prompt, shortest = rollout.max_prompt_tokens, max(1, rollout.min_new_tokens)
    in_update = _questions_per_update(config)
    # Dealing by tokens may give a worker a part of one more group.
    own = min(in_update, math.ceil(in_update / workers) + (shortest < rollout.max_new_tokens))
    shapes = {batch_shapes(update_examples(config, workers, shared), budget, shared)[0]}
    if not shared:
        rows = min(own * samples, max(1, budget // (prompt + shortest)))
        length = min(rollout.max_new_tokens, max(shortest, budget // rows - prompt))
        return shapes | {batch_shapes(_examples(config, own, length)[:rows], budget, shared)[0]}
    most = min(own, max(1, budget // (prompt + samples * shortest)))
    fewest = min(most, math.ceil(budget / (prompt + samples * rollout.max_new_tokens)))
    for questions in fewest, most:
        length = (budget // questions - prompt) // samples
        if shortest <= length < rollout.max_new_tokens:
            shapes.add(batch_shapes(_examples(config, questions, length), budget)[0])
    return shapes


def samplings(config: Config, workers: int) -> list[Sampling]:
    rollout, scs, task = config.rollout, config.reward.scs, config.task

    def kept(ratio: float) -> int:
        return int(ratio * (rollout.max_new_tokens - 1))

    if task.name == "faithfulness":
        return [Sampling(MOST_AT_A_TIME, 1), Sampling(MOST_AT_A_TIME, len(KEPT_SHARES), kept(1))]
    if not task.trains:
        cuts = Sampling(MOST_AT_A_TIME, len(task.ratios) * task.resamples, kept(max(task.ratios)))
        return [Sampling(MOST_AT_A_TIME, task.samples), *[cuts] * (task.name == "probe")]
    asked, own = [], math.ceil(rollout.questions / workers)
    if not config.algorithm.supervised:
        asked.append(Sampling(own, rollout.samples))
        if "consistency" in config.reward.weights:
            # Views that are not shared are asked one row at a time, as validation is.
            views = Sampling(own * scs.resamples, rollout.samples, kept(scs.truncation_ratio))
            alone = replace(views, prompts=views.prompts * views.rows, rows=1)
            asked = [views] if scs.share_views else [*asked, alone]
        if trained_measures(config.reward) & {"grounding", "reliance"}:
            # Scoring reads whole responses at once, under the other image and perhaps their own.
            asked.append(Sampling(2 * own, rollout.samples, kept(1)))
    if (limit := config.train.validation_limit) != 0:
        further = further_questions(config)
        asked.append(Sampling(_at_a_time(max(limit or math.inf, further), workers), 1))
        if config.train.measures:
            most = min(config.train.measure_questions or math.inf, (limit or math.inf) + further)
            asked.append(Sampling(_at_a_time(most, workers), len(KEPT_SHARES), kept(1)))
    return asked


def further_questions(config: Config) -> float:
    """The most that `dataset.validation_sets` can add to a validation."""
    sets, limit = config.dataset.validation_sets.values(), config.train.validation_limit
    return 0 if limit == 0 else sum(chosen.limit or limit or math.inf for chosen in sets)


def _at_a_time(questions: float, workers: int) -> int:
    return math.ceil(min(QUESTIONS_AT_A_TIME, questions / workers))


def sampled_tokens(config: Config, asked: Sampling, shared: bool = True) -> int:
    prompt, response = config.rollout.max_prompt_tokens, config.rollout.max_new_tokens
    return asked.prompts * (prompt * (1 if shared else asked.rows) + asked.rows * response)


def _samples(config: Config) -> int:
    return 1 if config.algorithm.supervised else config.rollout.samples


def _questions_per_update(config: Config) -> int:
    questions, size = config.rollout.questions, config.train.batch_size
    return min(questions, size // _samples(config)) if size else questions


def _examples(config: Config, questions: int, length: int) -> list[Example]:
    ids, response = (0,) * config.rollout.max_prompt_tokens, (0,) * length
    prompts = [Prompt("", ids, ()) for _ in range(questions)]
    return [Example(prompt, response) for prompt in prompts for _ in range(_samples(config))]
