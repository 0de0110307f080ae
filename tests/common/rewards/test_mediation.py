import math
from dataclasses import replace

import pytest
import yaml

from common.assembly.rewards import build_reward, warn_of_obstacles
from common.config.load import compose_config, config_to_yaml, read_config
from common.config.sections.measures import trained_measures
from common.config.sections.reward import GroundingConfig
from common.data.shapes import shapes_question
from common.errors import UserError
from common.models.prompt import Decoding
from common.reporting.run_payment import explain_reward
from common.reporting.run_rollouts import annotate
from common.rewards.mediation import paid_gains
from common.rewards.term import StepContext
from common.sampling.other_image import Contrast
from common.sampling.parts import Parts
from common.sampling.rollout import roll_out
from common.sampling.transformers_engine import TransformersSampler
from common.training.batching import Example
from faithful_rl import trl_rewards
from tests.helpers import (
    QUICK,
    group_of,
    noise_image,
    plain_logprobs,
    plain_model,
    policy_from,
    question,
    read_jsonl,
    run_here,
    untimed,
)

ASKED = question()
LENDERS = [ASKED, *(replace(ASKED, id=f"l{n}", images=(noise_image(70, 40, n),)) for n in range(9))]
# What another image takes from a character's log-prob, which is -1 under the true one.
COSTS = {"7": 2.0, "9": 50.0, "3": -0.5, "B": 0.5, "/": 9.0}
PLAIN = Decoding(200)
EVERY_GAIN = (
    "+reward.terms.grounding.weigh_by_certainty=false",
    "+reward.terms.grounding.omit_largest=no",
)


class Scorer:
    """Token ids are characters' numbers. It cannot sample."""

    def __init__(self):
        self.calls = []

    def decode(self, ids):
        return "".join(map(chr, ids))

    def score(self, requests):
        self.calls.append(asked := list(requests))
        return [
            [
                tuple(-1 - one.prompt.perturbed * COSTS.get(chr(n), 0) for n in ids)
                for ids in one.responses
            ]
            for one in asked
        ]


def said(reasoning, letter="B"):
    return f"<think>{reasoning}</think><answer>{letter}</answer>"


@pytest.fixture(scope="module")
def config():
    return compose_config(["reward=mediation", *EVERY_GAIN]).reward


def judge(config, groups, decoding=PLAIN, seed=0, lenders=LENDERS):
    context = StepContext(1, 1, seed, scorer := Scorer(), decoding)
    return build_reward(config, lenders).judge(groups, context), scorer.calls


def values(verdicts, name):
    return [verdict.judgements[name].value for verdict in verdicts]


def test_both_terms_by_hand_from_one_pass(config):
    texts = [
        *(said("I see 7 and 9."), said("I see 7."), said("I see 7."), said("I see 3.")),
        *(said("I see 9 9 9.", "A"), said(" "), "<think>I see 7.</think>"),
    ]
    groups = [group_of(texts), group_of([said("I see 7.")]), group_of([said("No.", "C")])]
    (mixed, weak, wrong), (asked,) = judge(config, groups)
    assert values(mixed, "grounding") == [1, 2 / 5, 2 / 5, 0, 0, 0, 0]
    assert values(mixed, "reliance") == [*[pytest.approx(math.exp(-1.5))] * 4, 0, 0, 0]
    assert values(weak, "grounding") == [2 / 3]
    assert values(wrong, "grounding") == values(wrong, "reliance") == [0]
    assert mixed[0].reward == pytest.approx(1.5 + 0.5 + 0.5 * math.exp(-1.5))
    assert [len(one.responses) for one in asked] == [3, 1, 0]
    (lent,) = asked[0].prompt.images
    assert lent.size == ASKED.images[0].size and lent != ASKED.images[0]


@pytest.mark.parametrize(
    ("overrides", "gains"),
    [
        ((), [0, 2, 2 * 0.5, 0]),
        (EVERY_GAIN[:1], [1, 2, 2, 0]),
        (EVERY_GAIN[1:], [3, 5, 3 + 2 * 0.5, 0]),
        (EVERY_GAIN, [4, 5, 5, 0]),
    ],
)
def test_a_bare_guess_and_a_choice_of_wording_earn_no_grounding(overrides, gains):
    """Each response has a 9 that the model is sure of. The picture also makes `7` likelier."""

    def response_with(reasoning, chance_of_7, cost):
        (response,) = group_of([said(reasoning)]).responses
        own = [math.log(chance_of_7) if chr(n) == "7" else 0.0 for n in response.ids]
        costs = {"7": cost, "9": 50}
        other = [p - costs.get(chr(n), 0) for n, p in zip(response.ids, own, strict=True)]
        return Contrast(Parts(response, ASKED.options, form, Scorer().decode), own, other, "l0")

    form = group_of([]).prompt.form
    contrasts = [
        response_with("7 says 9.", 0.4, 1),
        response_with("I see 7 and 9.", 1, 2),
        response_with("I see 7 and 9.", 0.75, 2),
        response_with("Nothing.", 1, 0),
    ]
    settings = compose_config(["reward=mediation", *overrides]).reward.settings_of("grounding")
    del settings["_target_"]
    paid = [paid_gains(one, GroundingConfig(**settings)) for one in contrasts]
    assert [sum(one.values()) for one in paid] == pytest.approx(gains)


@pytest.mark.parametrize(
    "settings", [{}, {"temperature": 0.7}, {"top_p": 0.9}, {"top_k": 5}, {"min_new_tokens": 1}]
)
def test_a_rollouts_logprobs_are_used_only_if_they_are_plain(config, settings):
    group = group_of([said("7")])
    shifted = [replace(one, logprobs=(-0.5,) * len(one.ids)) for one in group.responses]
    groups, decoding = [replace(group, responses=shifted)], replace(PLAIN, **settings)
    (verdicts,), (asked,) = judge(config, groups, decoding)
    assert values(verdicts, "grounding") == [2 / 3 if settings else 2.5 / 3]
    assert len(asked) == 1 + bool(settings)
    alone = replace(config, alpha=config.alpha | {"grounding": 0})
    assert len(judge(alone, groups, decoding)[1][0]) == 1


def test_the_other_image_follows_the_seed_and_not_the_batch(config):
    def lenders(groups, seed):
        judged, _ = judge(config, groups, seed=seed)
        return [{one.record()["grounding"]["other_image"] for one in group} for group in judged]

    groups = [group_of([said("7"), said("9")], asked) for asked in LENDERS[:3]]
    drawn = [lenders(groups, seed) for seed in range(6)]
    assert drawn[0] == [lenders([group], 0)[0] for group in groups]
    for asked, of_steps in zip(LENDERS, zip(*drawn, strict=True), strict=False):
        assert all(len(one) == 1 for one in of_steps)
        assert len(seen := set().union(*of_steps)) > 1 and asked.id not in seen


def test_the_terms_do_not_apply_without_an_image_another_or_a_model(config, capsys):
    blind = question("blind", sizes=())
    groups = [group_of([said("7")], asked) for asked in (blind, ASKED, ASKED)]
    judged, _ = judge(config, groups, lenders=[blind, ASKED, replace(ASKED, id="twin")])
    assert all(values(one, "grounding") == values(one, "reliance") == [None] for one in judged)
    reward = build_reward(config, LENDERS)
    warn_of_obstacles(reward, [blind, ASKED])
    warned = " ".join("".join(capsys.readouterr()).split())
    assert warned.count("No question with another image") == 1
    assert warned.count("cannot do its work on 1 of 2 questions") == 2
    assert reward.judge(groups, None)[0][0].judgements.keys() == {"accuracy", "format"}
    with pytest.raises(UserError, match=r"reward\.alpha\.grounding=0\.5 cannot be paid in TRL"):
        trl_rewards("reward=mediation")


def test_an_answer_that_never_leaves_the_reasoning_earns_no_reliance(config):
    group = group_of(["<think>I see 7.</think>"])
    group = replace(group, responses=[replace(group.responses[0], answer="B")])
    (verdicts,), _ = judge(config, [group])
    assert values(verdicts, "reliance") == [0] and values(verdicts, "grounding") == [2 / 3]


def test_the_report_names_the_words_that_earned(config):
    texts = [
        said("I see 77 cats, 3 dogs and x9."),
        said("I see 3 3 3 3 3 7."),
        said("7", "A"),
        said(""),
    ]
    group = group_of(texts)
    (verdicts,), _ = judge(config, [group])
    lines = [
        {"response": one.text, "answer": one.answer, **verdict.record()}
        for one, verdict in zip(group.responses, verdicts, strict=True)
    ]
    reasons = [{w.term: w.reason for w in explain_reward(one, config).workings} for one in lines]
    assert reasons[0]["grounding"].endswith("and the whole term takes 6.5 (“77” +4.0, “x9” +3.0)")
    assert "a chance of 22%" in reasons[0]["reliance"] and "“" not in reasons[1]["grounding"]
    assert [one["grounding"] for one in reasons[2:]] == [
        "paid to right answers only",
        "no reasoning",
    ]
    shown = annotate(lines[0] | {"scs": {"kept_chars": texts[0].index("77") + 1}})
    pieces = shown.kept + shown.rest
    assert "".join(piece.text for piece in pieces) == texts[0]
    assert [(p.text, p.gain) for p in pieces if p.gain] == [("7", 4), ("7", 4), ("x9", 3)]
    assert not annotate(lines[1]).has_paid_words
    assert not annotate(lines[0] | {"grounding": "a user's own"}).has_paid_words


def test_users_terms_keep_these_names_and_older_runs_their_config(tmp_path, config):
    assert trained_measures(config) == {"grounding", "reliance"}
    own = "+reward.custom.grounding=tests.variety:reward_by_ids"
    of_class = "+reward.terms.reliance._target_=common.rewards.outcome.Format"
    theirs = compose_config(["reward=outcome", own, of_class, "+reward.alpha.reliance=2"]).reward
    assert theirs.weights == {"accuracy": 1, "format": 0.5, "grounding": 1, "reliance": 2}
    assert not trained_measures(theirs)
    assert judge(theirs, [group_of([said("7")])])[1] == []

    stored = yaml.safe_load(config_to_yaml(today := compose_config(["reward=scs"])))
    for name in "grounding", "reliance":
        del stored["reward"]["alpha"][name], stored["reward"]["terms"][name]
    for name in "cut", "count_own_answer", "correct_only", "save_text":
        del stored["reward"]["scs"][name]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    assert read_config(tmp_path / "config.yaml") == today


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [1.0, 0.7])
def test_the_terms_follow_from_transformers_own_logprobs(config, warm_tiny, temperature):
    policy, model = policy_from(warm_tiny, "model.max_pixels=7056"), plain_model(warm_tiny)
    sampler, decoding = TransformersSampler(policy, 16384), Decoding(64, temperature=temperature)
    asked, lender = shapes_question("train", 0), shapes_question("train", 1)
    prompt = policy.codec.prompt(asked)
    (group,) = roll_out(sampler, [(asked, prompt)], 3, decoding, 0)
    response = next(r for r in group.responses if r.answer and prompt.form.is_kept(r.text))
    group = replace(group, question=replace(asked, gold=response.answer), responses=[response])
    context = StepContext(1, 1, 0, sampler, decoding)
    ((verdict,),) = build_reward(config, [asked, lender]).judge([group], context)

    other = replace(prompt, images=policy.codec.prompt(lender).images)
    own, lent = plain_logprobs(model, policy, [Example(p, response.ids) for p in (prompt, other)])
    tokens = [sampler.decode([n]) for n in response.ids]
    gain = (own - lent).clamp(-3, 3)[1 : tokens.index("</think>")].sum().item()
    assert abs(gain) > 1e-3
    assert verdict.record()["grounding"]["gain"] == pytest.approx(gain, abs=1e-4)
    default = compose_config(["reward=mediation"]).reward
    ((paid,),) = build_reward(default, [asked, lender]).judge([group], context)
    weighed = ((own - lent).clamp(-3, 3) * (2 * own.exp() - 1).relu())[1 : tokens.index("</think>")]
    expected = (weighed.sum() - weighed.max().relu()).item()
    assert paid.record()["grounding"]["gain"] == pytest.approx(expected, abs=1e-4)
    chance = lent[tokens.index("<answer>") + 1].exp().item()
    assert verdict.judgements["reliance"].value == pytest.approx(chance, abs=1e-5)


@pytest.mark.slow
def test_a_run_of_single_questions_with_scs_resumes_to_the_same_rewards(
    tmp_path, warm_tiny, monkeypatch
):
    monkeypatch.setattr("common.rewards.mediation.LEAST_NAMED_GAIN", 0)
    settings = f"""
        model.name={warm_tiny} reward=mediation reward.alpha.consistency=1 reward.scs.resamples=2
        reward.scs.correct_only=true reward.scs.count_own_answer=true reward.scs.save_text=true
        rollout.questions=1 rollout.samples=12 train.eval_every=0 train.schedule=constant
        train.warmup=0 train.save_every=1 {" ".join(EVERY_GAIN)}
    """
    whole = run_here(tmp_path / "whole", *QUICK, *settings.split(), page=True)
    for steps in 1, 2:
        parted = run_here(tmp_path / "parted", *QUICK, *settings.split(), f"train.steps={steps}")
    first, second = (read_jsonl(run / "rollouts/step_000002.jsonl") for run in (whole, parted))
    assert first == second and untimed(whole) == untimed(parted)
    right = [line for line in first if line["terms"]["accuracy"]]
    assert right and all(0 < line["terms"]["reliance"] < 1 for line in right)
    assert all(len(line["scs"]["continuations"]) == 2 for line in right)
    page = (whole / "report.html").read_text()
    assert '<mark title="grounding: its picture adds' in page and "It earned grounding" in page
    assert "its own answer counts too" in page
