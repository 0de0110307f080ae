"""`task=eval` of a model behind a server: the same prompts, and the same reading of answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.config.schema import PromptConfig
from common.data.question import Question
from common.evaluation.accuracy import AccuracyStudy, Reply
from common.evaluation.study import Record
from common.models.answer_form import form_for
from common.models.codec import UnusableQuestion, load_images, turns_of
from common.models.prompt import Decoding
from common.sampling.sampler import STOP_TEXT
from common.seeding import derive_seed
from common.serving import chat
from common.serving.client import Client

CACHE_NAME = "replies.jsonl"
# Some servers keep a seed in 32 bits with a sign.
SEEDS = 2**31


@dataclass(frozen=True)
class ServedModel:
    client: Client
    wording: PromptConfig

    def try_question(self, question: Question) -> int:
        """Only the server knows how many tokens a prompt has, so this counts none."""
        try:
            "".join(filter(None, turns_of(question, self.wording))).encode()
        except UnicodeEncodeError as error:
            raise UnusableQuestion(f"its text is not valid Unicode: {error}") from error
        load_images(question.id, question.images, self.client.load_image)
        return 0

    def respond(
        self, questions: Sequence[Question], samples: int, decoding: Decoding, seed: int
    ) -> list[list[Reply]]:
        """A request for each sample, since many servers give only one reply to each."""
        chats = [
            self._chat(question, decoding, derive_seed(seed, question.id, sample, "rollout"))
            for question in questions
            for sample in range(samples)
        ]
        replies = dict(self.client.replies(chats))
        return [
            [self._read(question, replies[place * samples + sample]) for sample in range(samples)]
            for place, question in enumerate(questions)
        ]

    def _chat(self, question: Question, decoding: Decoding, seed: int) -> chat.Chat:
        settings: dict[str, object] = {"max_tokens": decoding.max_new_tokens, "temperature": 0}
        if not decoding.greedy:
            settings |= {"temperature": decoding.temperature, "seed": seed % SEEDS}
            settings |= {"top_p": decoding.top_p} if decoding.top_p < 1 else {}
            settings |= {"top_k": decoding.top_k} if decoding.top_k else {}
        if self.wording.template_options:
            settings["chat_template_kwargs"] = self.wording.template_options
        text, system = turns_of(question, self.wording)
        return chat.Chat(question.id, text, question.images, settings, system)

    def _read(self, question: Question, reply: chat.Reply) -> Reply:
        """A local response ends at its tag. A server that is told to stop there drops the tag."""
        before, tag, _ = reply.text.partition(STOP_TEXT)
        text = reply.whole_text.removesuffix(reply.text) + before + tag
        answer = form_for(self.wording, question.options).read(text, question.options)
        return Reply(text, answer, reply.cut_off and not tag, reply.tokens, reply.refusal)


class ServedAccuracy(AccuracyStudy):
    """A refused request counts as wrong, so that all models are held to the same questions."""

    def summarize(self, records: Sequence[Record]) -> Record:
        return super().summarize(records) | {"refused": sum("refused" in one for one in records)}

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        tables = super().report(summary, folder)
        if not summary["refused"]:
            return tables
        return (
            f"{tables}\n\nRequests that the server refused, and that count as wrong: "
            f"{summary['refused']}. {self.log_name} has its reasons under `refused`. Delete that "
            "file, and the same command asks only those again."
        )
