"""The prompts that our own run asks, in its order and with its images.

As a program, it fails if a picture or a question without one would be asked twice.
"""

import sys

from hydra.errors import HydraException

from common.assembly.screening import try_questions
from common.config.load import compose_config
from common.data.datasets import load_dataset
from common.errors import UserError
from common.models.loading import load_codec
from common.training.schedule import questions_of_step


def our_prompts(config, codec):
    loaded, rollout = load_dataset(config.dataset, 0), config.rollout
    questions = try_questions(loaded, codec, rollout.max_prompt_tokens)[0].train
    for step in range(1, config.train.steps + 1):
        for number in questions_of_step(step, len(questions), rollout.questions, config.seed):
            yield codec.prompt(questions[number])


def refuse_repeats(prompts):
    """We keep a picture's features and TRL does not, so a repeat would flatter us."""
    first_asked = {}
    for step, prompt in enumerate(prompts, start=1):
        for content in [image.tobytes() for image in prompt.images] or [prompt.text]:
            if (first := first_asked.setdefault(content, step)) != step:
                raise UserError(
                    f"Step {step} repeats the picture or question of step {first}. "
                    "Use more questions, fewer steps or another seed."
                )


if __name__ == "__main__":
    try:
        config = compose_config(sys.argv[1:])
        codec = load_codec(config.model.name, config.model, config.prompt)
        refuse_repeats(our_prompts(config, codec))
    except (UserError, HydraException) as error:
        sys.exit(str(error))
