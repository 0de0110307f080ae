"""The job of the GPU's benchmark: its size, and a model and questions for it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from common.config.load import compose_config
from common.files import write_jsonl
from common.models.loading import load_codec
from tests.speed.prompts import our_prompts, refuse_repeats
from tests.speed.timing import job, run_aside

QUESTION = {
    "question": "What colour is the circle in the top row?",
    "options": ["red", "green", "blue", "yellow"],
    "answer": "A",
}


@dataclass(frozen=True)
class Size:
    questions: int
    samples: int
    tokens: int
    picture_side: int
    trl_micro_batches: tuple[int, int]
    """The largest that are tried, without and with checkpointing."""
    toy: bool = False


FULL = Size(8, 16, 320, picture_side=504, trl_micro_batches=(16, 64))
TOY = Size(2, 2, 8, picture_side=112, trl_micro_batches=(1, 1), toy=True)


def prepare_job(size, group, overrides, folder):
    """The overrides of a job for a choice of `model`, whose files are written into the folder."""
    shape = f"model={group}", f"rollout.questions={size.questions}"
    settings = job(size.samples, size.tokens, *shape, *overrides)
    config, model = compose_config(settings), folder / "model"
    options = f"--max-pixels={config.model.max_pixels}", *["--toy"] * size.toy
    run_aside("tests.speed.random_model", config.model.name, str(model), *options)
    settings.append(f"model.name={model}")
    own_data = any(word.lstrip("+~").startswith("dataset") for word in overrides)
    if not own_data:
        file = write_questions(folder, size.questions * config.train.steps, size.picture_side)
        settings += ["dataset=file", f"dataset.path={file}"]
    config = compose_config(settings)
    prompts = list(our_prompts(config, load_codec(str(model), config.model, config.prompt)))
    refuse_repeats(prompts)
    if not own_data:
        # A plan is for prompts of the greatest length allowed, and these all have that length.
        settings.append(f"rollout.max_prompt_tokens={len(prompts[0].ids)}")
    return settings


def write_questions(folder, count, side):
    """One text, and for each question a picture of noise."""
    random = np.random.default_rng(0)
    for number in range(count):
        pixels = random.integers(0, 256, (side, side, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    file = folder / "questions.jsonl"
    write_jsonl(file, (QUESTION | {"images": f"{number}.png"} for number in range(count)))
    return file
