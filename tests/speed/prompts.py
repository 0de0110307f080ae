"""The prompts that our own run asks, in its order and with its images."""

from common.data.datasets import load_dataset
from common.data.screening import try_questions
from common.training.schedule import questions_of_step


def our_prompts(config, codec):
    loaded, rollout = load_dataset(config.dataset, 0), config.rollout
    questions = try_questions(loaded, codec, rollout.max_prompt_tokens)[0].train
    for step in range(1, config.train.steps + 1):
        for number in questions_of_step(step, len(questions), rollout.questions, config.seed):
            yield codec.prompt(questions[number])
