"""A question with the responses to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from common.data.question import Question
from common.models.codec import Codec
from common.models.prompt import Decoding, Prompt, TokenIds
from common.sampling.sampler import Request, Sampler, Start
from common.seeding import derive_seed


@dataclass(frozen=True)
class Response:
    text: str
    answer: str | None
    ids: TokenIds = ()
    """Only the sampled ones, though the text begins with the prompt's opening."""
    logprobs: tuple[float, ...] = ()
    """The sampler's, one for each token, if they were asked for."""
    cut_off: bool = False
    columns: Mapping[str, object] = field(default_factory=dict, compare=False)
    """Of a saved response: the other fields of its line."""


@dataclass(frozen=True)
class Group:
    question: Question
    prompt: Prompt
    responses: Sequence[Response]


def response_text(sampler: Sampler, prompt: Prompt, ids: Sequence[int]) -> str:
    """With the `<think>` that the chat template wrote for it, so that it reads as any other."""
    return prompt.opening + sampler.decode(ids)


def roll_out(
    sampler: Sampler,
    asked: Sequence[tuple[Question, Prompt]],
    samples: int,
    decoding: Decoding,
    seed: int,
    logprobs: bool = True,
) -> list[Group]:
    def starts(question: Question) -> list[Start]:
        return [Start(derive_seed(seed, question.id, n, "rollout")) for n in range(samples)]

    requests = [Request(prompt, starts(question), logprobs) for question, prompt in asked]
    groups = []
    for (question, prompt), completions in zip(
        asked, sampler.sample(requests, decoding), strict=True
    ):
        responses = []
        for done in completions:
            text = response_text(sampler, prompt, done.ids)
            answer = prompt.form.read(text, question.options)
            responses.append(Response(text, answer, done.ids, done.logprobs, done.cut_off))
        groups.append(Group(question, prompt, responses))
    return groups


def answer_greedily(
    questions: Sequence[Question],
    codec: Codec,
    sampler: Sampler,
    max_new_tokens: int,
    logprobs: bool = True,
) -> list[tuple[Response, bool]]:
    """For validation and `task=eval`: each question's response, and whether it is right."""
    asked = [(question, codec.prompt(question)) for question in questions]
    decoding = Decoding(max_new_tokens, greedy=True)
    groups = roll_out(sampler, asked, 1, decoding, seed=0, logprobs=logprobs)
    return [(g.responses[0], g.question.is_right(g.responses[0].answer)) for g in groups]
