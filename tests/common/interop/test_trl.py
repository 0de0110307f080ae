"""TRL's own GRPOTrainer, with our rewards."""

import json
import re
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from common.assembly.rewards import build_reward
from common.config.load import compose_config
from common.data.images import load_image
from common.data.question import render_question
from common.data.shapes import shapes_question
from common.errors import UserError
from common.interop.trl_batch import BatchReader
from common.models.prompt import Decoding
from common.rewards.term import StepContext
from common.sampling.rollout import roll_out
from common.sampling.transformers_engine import TransformersSampler
from common.seeding import derive_seed
from faithful_rl import trl_rewards
from tests.helpers import ROOT, noise_image, policy_from

pytestmark = pytest.mark.slow
SCS_ALONE = "reward.alpha.accuracy=0 reward.alpha.format=0 reward.scs.resamples=2"
INSTRUCTION = compose_config().prompt.instruction
ASK = "What colour is it?\nA. red\nB. blue"
ROW = {"prompt": [{"role": "user", "content": ASK}], "image": noise_image(84, 84), "answer": "B"}


@pytest.fixture
def trainer_for(warm_tiny, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    def build(rewards, rows=(ROW,), peft_config=None, **settings):
        settings = {
            "max_steps": 2,
            "num_generations": 4,
            "per_device_train_batch_size": 4,
            "max_completion_length": 48,
            "bf16": False,
            "save_strategy": "no",
        } | settings
        return GRPOTrainer(
            str(warm_tiny),
            rewards,
            GRPOConfig(str(tmp_path), use_cpu=True, report_to="none", **settings),
            Dataset.from_list(list(rows)),
            peft_config=peft_config,
        )

    return build


def shapes_row(number):
    asked = shapes_question("train", number)
    return {
        "prompt": [{"role": "user", "content": render_question(asked, INSTRUCTION)}],
        "image": load_image(asked.images[0], 7056),
        "id": asked.id,
        "answer": asked.gold,
        "rationale": asked.rationale,
    }


def pay(trainer, rows, completion_ids):
    """TRL's own call of the reward functions, on responses that we choose."""
    from trl.data_utils import prepare_multimodal_messages

    prompts = [
        prepare_multimodal_messages(row["prompt"], [row["image"]])
        if "image" in row
        else row["prompt"]
        for row in rows
    ]
    paid = trainer._calculate_rewards(rows, prompts, [""] * len(rows), completion_ids)
    return dict(zip(trainer.reward_func_names, paid.T.tolist(), strict=True))


def pay_texts(trainer, row, *texts):
    encode = trainer.processing_class.tokenizer.encode
    return pay(trainer, [row] * len(texts), [encode(text) for text in texts])


def test_the_pages_example_trains_for_two_steps(warm_tiny, minilm, tmp_path, monkeypatch):
    import datasets
    import trl

    datasets.Dataset.from_list([*map(shapes_row, range(4))]).to_parquet(
        tmp_path / "questions.parquet"
    )
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    settings = {"use_cpu": True, "logging_steps": 1, "report_to": "none"}
    monkeypatch.setattr(trl, "GRPOConfig", partial(trl.GRPOConfig, **settings))
    (script,) = re.findall(
        r"(?s)```python\n(.*?)```", (ROOT / "docs/other-trainers.md").read_text()
    )
    exec(script.replace("HuggingFaceTB/SmolVLM-256M-Instruct", str(warm_tiny)), names := {})
    trainer = names["trainer"]
    steps = [line for line in trainer.state.log_history if "reward" in line]
    assert len(steps) == 2 and script.count("# ours") == 3
    alphas = compose_config(["reward=both", "reward.scs.resamples=2"]).reward.weights
    for line in steps:
        total = sum(alpha * line[f"reward/{name}"] for name, alpha in alphas.items())
        assert line["reward"] == pytest.approx(total, abs=1e-5) and line["grad_norm"] > 0
        assert 1 <= line["scs/distinct_answers"] <= 2
    assert any(line["reward/consistency"] > 0 for line in steps)
    assert any(line["patterns/observe"] > 0 for line in steps)
    assert len(trainer._logs["extra"]["sentences"]) == len(trainer._logs["completion"])


def test_every_term_equals_our_own_trainers(trainer_for, warm_tiny, minilm):
    policy = policy_from(warm_tiny, "model.max_pixels=7056")
    sampler, decoding = (
        TransformersSampler(policy, 16384),
        Decoding(40, temperature=0.9, top_p=0.95, top_k=3),
    )
    context = StepContext(1, 2, derive_seed(7, 1), sampler, decoding)
    questions = [shapes_question("train", number) for number in range(3)]
    asked = [(question, policy.codec.prompt(question)) for question in questions]
    groups = roll_out(sampler, asked, 4, decoding, context.seed)
    reward = build_reward(compose_config(["reward=both"]).reward, questions)
    verdicts = [verdict for of_group in reward.judge(groups, context) for verdict in of_group]
    rows = [shapes_row(number) for number in range(3) for _ in range(4)]
    trainer = trainer_for(
        trl_rewards("reward=both"),
        seed=7,
        temperature=0.9,
        top_p=0.95,
        top_k=3,
        max_completion_length=40,
    )
    paid = pay(trainer, rows, [list(r.ids) for group in groups for r in group.responses])
    for name, alpha in reward.alphas.items():
        ours = [alpha * verdict.judgements[name].value for verdict in verdicts]
        assert paid[name] == pytest.approx(ours, abs=1e-6), name
    assert all(len(set(paid[name])) > 1 for name in ("consistency", "patterns", "alignment"))
    for column in "scs", "sentences":
        logged = map(json.loads, trainer._pending_extra_logs[column])
        assert list(logged) == [verdict.record()[column] for verdict in verdicts]


@pytest.mark.parametrize("uses_lora", [False, True])
def test_resampling_leaves_the_training_as_it_was(trainer_for, uses_lora):
    from peft import LoraConfig
    from transformers import set_seed

    def length(completion_ids, **_):
        return [sum(ids) % 7 for ids in completion_ids]

    def train(rewards):
        set_seed(0)
        lora = LoraConfig(target_modules=["q_proj", "v_proj"], lora_dropout=0.5)
        weights = [1.0] + [0.0] * len(rewards)
        trainer = trainer_for(
            [length, *rewards],
            [ROW, ROW | {"image": noise_image(56, 112)}],
            lora if uses_lora else None,
            reward_weights=weights,
            learning_rate=1e-3,
            max_completion_length=16,
        )
        trainer.train()
        model = trainer.model
        state = model.is_gradient_checkpointing, [module.training for module in model.modules()]
        return model.state_dict(), (*state, model.config.to_dict(), torch.get_rng_state().tolist())

    (plain, plain_state), (ours, our_state) = train([]), train(trl_rewards(SCS_ALONE))
    assert our_state == plain_state and our_state[0]
    assert all(torch.equal(ours[name], plain[name]) for name in plain)


def test_resamples_come_from_trls_prompt_and_its_adapted_model(trainer_for):
    from peft import LoraConfig
    from trl.data_utils import prepare_multimodal_messages

    from common.sampling.sampler import Given, Request, Start

    lora = LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    trainer = trainer_for(
        trl_rewards(SCS_ALONE),
        peft_config=lora,
        chat_template_kwargs={"mood": "Be brief. "},
        generation_kwargs={"max_new_tokens": 8, "min_new_tokens": 8},
    )
    processor = trainer.processing_class
    processor.chat_template = "{{ mood }}" + processor.chat_template
    turns = [{"role": "system", "content": "Look closely."}, *ROW["prompt"]]
    clear = noise_image(84, 56).convert("RGBA")
    clear.putalpha(noise_image(84, 56, seed=1).convert("L"))
    chat = prepare_multimodal_messages(turns, [clear, Image.new("L", (56, 56), 9)])
    reader = BatchReader(trainer, compose_config(["dataset=file", "dataset.path=."]))
    ((_, group),) = reader.groups([chat], [[5]], {"answer": ["B"]})
    (ids,), _, fields = trainer._tokenize_prompts([chat])
    assert list(group.prompt.ids) == ids and "Be brief" in processor.decode(ids)
    context = reader.context()
    request = Request(group.prompt, [Start(0, (40, 41, 42))])
    ((done,),) = context.sampler.sample([request], context.decoding)
    assert len(done.ids) == 5
    whole = torch.tensor([[*ids, 40, 41, 42, *done.ids]])
    inputs = {name: torch.as_tensor(fields[name]) for name in ("pixel_values", "image_grid_thw")}
    inputs["mm_token_type_ids"] = (whole == processor.image_token_id).long()
    logits = trainer.model.eval()(input_ids=whole, **inputs).logits[0, -6:-1]
    logits[:, context.sampler._sampler._policy.banned_ids] = -torch.inf
    ((_, scores),) = context.sampler.score([Given(group.prompt, [(7,), (40, 41, 42, *done.ids)])])
    expected = logits.log_softmax(-1)[range(5), done.ids]
    assert scores[3:] == pytest.approx(expected.tolist(), abs=1e-4)
    logits[:, trainer.eos_token_ids] = -torch.inf
    expected = logits.log_softmax(-1)[range(5), done.ids]
    assert done.logprobs == pytest.approx(expected.tolist(), abs=1e-4)


def test_the_parts_of_a_split_group_share_their_noise_and_not_their_draws(trainer_for):
    trainer = trainer_for(trl_rewards("reward.scs.truncation_ratio=0"))
    trainer.model.train()
    seen = []
    for process in 0, 1:
        trainer.accelerator = SimpleNamespace(
            process_index=process, device="cpu", state=trainer.accelerator.state, is_main_process=0
        )
        trainer._pending_extra_logs.clear()
        pay_texts(trainer, shapes_row(0), "<think>", "<think>")
        seen.append([json.loads(one) for one in trainer._pending_extra_logs["scs"]])
    first, second = seen
    assert {tuple(one["noise_levels"]) for one in first + second} == {(*first[0]["noise_levels"],)}
    assert [one["answers"] for one in first] != [one["answers"] for one in second]


def test_rows_of_every_form_are_read(trainer_for, capsys):
    trainer = trainer_for(trl_rewards("reward=outcome"))
    tags = "<think>So.</think><answer>{}</answer>".format
    chat = [{"role": "user", "content": "What colour is it?"}]
    example = [{"role": "user", "content": "A. x\nB. y"}, {"role": "assistant", "content": "A"}]
    rendered = f"<|im_start|>user\n{ASK}<|im_end|>\n<|im_start|>assistant\n"
    for row in (
        ROW,
        {"prompt": example + ROW["prompt"], "solution": "<answer>B</answer>"},
        {"prompt": chat, "choices": ["red", "blue"], "answer": "blue"},
        {"prompt": rendered, "gold": "blue"},
        {"prompt": chat, "reward_model": {"ground_truth": "blue"}},
    ):
        paid = pay_texts(trainer, row, tags("blue"), tags("red"), "blue?")
        assert paid["accuracy"][:2] == [1, 0] and paid["format"] == [0.5, 0.5, 0], row
    boxed = {"prompt": r"Halve 1. Put it in \boxed{}.", "answer": 0.5}
    assert pay_texts(trainer, boxed, r"Halved: \boxed{1/2}") == {"accuracy": [1], "format": [0.5]}
    paid = pay_texts(trainer, {"prompt": ASK}, tags("B"))
    assert str(paid) == "{'accuracy': [nan], 'format': [0.5]}"
    paid = pay_texts(trainer, ROW | {"answer": "mauve"}, tags("B"))
    assert str(paid) == "{'accuracy': [nan], 'format': [nan]}"
    assert "There is no reward for the row that asks 'What colour" in "".join(capsys.readouterr())


def test_a_think_block_that_the_template_opens_belongs_to_the_response(trainer_for):
    trainer = trainer_for(trl_rewards("reward=outcome +reward.ramp.format.first=0.5"))
    trainer.processing_class.chat_template += "<think>{{ '\\n' }}"
    trainer.state.max_steps = 2
    rest = "So.</think><answer>B</answer>"
    assert pay_texts(trainer, ROW, rest, f"<think>{rest}")["format"] == [0.25, 0]


def test_what_scs_cannot_do_is_refused_and_rlrr_goes_on(trainer_for, minilm, monkeypatch):
    trainer = trainer_for(trl_rewards(SCS_ALONE))
    zero3 = SimpleNamespace(zero_stage=3)
    for owner, name, value, message in [
        (trainer, "is_fsdp_enabled", True, "ZeRO-3 or FSDP"),
        (type(trainer.accelerator.state), "deepspeed_plugin", zero3, "ZeRO-3 or FSDP"),
        (trainer, "tools", [len], "with tools"),
        (trainer, "max_completion_length", None, "Give it a number"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            with pytest.raises(UserError, match=f"SCS cannot resample in TRL .*{message}"):
                pay_texts(trainer, ROW, "<think>It is")
    trainer = trainer_for(trl_rewards("reward=rlrr"))
    trainer.is_fsdp_enabled = True
    twice = "<think>The picture is blue. The picture is blue.</think><answer>B</answer>"
    assert pay_texts(trainer, ROW, twice)["redundancy"] == [pytest.approx(-0.05)]


def test_what_scs_does_otherwise_than_trl_gets_a_warning(trainer_for, capsys):
    trainer = trainer_for(trl_rewards(SCS_ALONE), repetition_penalty=1.1, max_completion_length=4)
    trainer.use_vllm = True
    pay_texts(trainer, {"prompt": ASK}, "<think>It is")
    said = "".join(capsys.readouterr())
    assert all(text in said for text in ("repetition_penalty=1.1", "not with vLLM", "no image"))


def test_a_terms_own_model_is_loaded_whole_under_zero3(deepspeed_installed):
    from transformers.integrations import deepspeed

    from common.models.borrowed import loading_beside_a_trainer
    from common.models.sharding import sharded_loading

    with sharded_loading({"zero_optimization": {"stage": 3}}):
        with loading_beside_a_trainer():
            assert not deepspeed.is_deepspeed_zero3_enabled()
        assert deepspeed.is_deepspeed_zero3_enabled()


def test_the_rewards_can_be_built_in_a_worker_of_torchrun(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [one.__name__ for one in trl_rewards()] == ["accuracy", "format", "consistency"]
    with pytest.raises(UserError, match="leaves nothing to agree"):
        trl_rewards("reward.scs.resamples=1")


def test_mistakes_are_named(trainer_for):
    for overrides in "rollout.temperature=0.5", "+reward.custom.mine=a.py:b", "dataset=shapes":
        with pytest.raises(UserError, match=f"{re.escape(overrides)} is not read in TRL"):
            trl_rewards(overrides)
    with pytest.raises(UserError, match="pass on all arguments"):
        trl_rewards()[0](prompts=[ASK], completions=["B"], completion_ids=[[1]])
    counted = {"prompt": "How many?", "options": ["1", "2"], "answer": 1}
    with pytest.raises(UserError, match=r"No row of the first batch.*dataset\.gold_numbers"):
        pay_texts(trainer_for(trl_rewards("reward=outcome")), counted, "B")
    trainer = trainer_for(trl_rewards("reward=outcome dataset.gold_numbers=from_0"))
    assert pay_texts(trainer, counted, "<answer>B</answer>")["accuracy"] == [1]
