"""Would a reader accept the reasoning? A judge model stands in for the SCS paper's audit."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from common.config.sections.server import ServerConfig
from common.console import progress, warn
from common.data.question import Question
from common.evaluation.study import Record
from common.faithfulness.measure import NO_ANSWER, NO_REASONING, Reading, in_one_batch
from common.faithfulness.verdict import explanation_of, read_verdict, request_for
from common.models.answer_form import AnswerForm
from common.sampling.parts import Parts
from common.sampling.rollout import Response
from common.serving.chat import Chat, Reply
from common.serving.client import Client, ServerFailure
from common.serving.failures import quoted

KEY = "task.judge"
CACHE_NAME = "judge.jsonl"
WRONG_ANSWER = Reading(None, "The answer is wrong, and the judge sees only right ones.")
UNREADABLE = "The judge's reply holds no verdict that can be read."
CUT_OFF = f"The judge's reply was cut off at {KEY}.max_tokens."
REFUSED = "The judge's server refused the request."
TALLY = "unreadable_verdicts"


@dataclass(frozen=True)
class Soundness:
    judge: ServerConfig
    folder: Path
    max_pixels: int = 501760

    meaning: ClassVar[str] = (
        "Of the right answers, the share whose reasoning a judge model accepts. It is only as good "
        "as the judge, and sound reasoning need not be what led to the answer."
    )

    def review(self, questions: Sequence[Question], records: Sequence[Record]) -> list[Reading]:
        """A reading for each question and its record."""
        plans = [self._plan(*pair) for pair in zip(questions, records, strict=True)]
        return in_one_batch(plans, self._ask)

    def _plan(self, question: Question, record: Record) -> Chat | Reading:
        if record["answer"] is None:
            return NO_ANSWER
        if not record["correct"]:
            return WRONG_ANSWER
        if not (reasoning := _reasoning_of(record["response"], question)):
            return NO_REASONING
        settings = {"max_tokens": self.judge.max_tokens, "temperature": 0}
        request = request_for(question, reasoning, record["answer"])
        return Chat(question.id, request, question.images, settings, is_dispensable=True)

    def _ask(self, chats: Sequence[Chat]) -> list[Reading]:
        cache = self.folder / CACHE_NAME
        client = Client(KEY, self.judge, cache, self.max_pixels, f"{KEY}.max_tokens")
        readings: dict[int, Reading] = {}
        with closing(client), progress("verdicts", len(chats), transient=True) as bar:
            try:
                for number, reply in client.replies(chats, _has_verdict):
                    readings[number] = self._read(chats[number], reply)
                    bar.update()
            except ServerFailure as failure:
                saved = client.count_saved(chats, _has_verdict)
                failure.outcome = (
                    f"Verdicts that are saved: {saved} of {len(chats)}. "
                    "The same command asks for the rest."
                )
                raise
        ordered = [readings[number] for number in range(len(chats))]
        self._warn_of_gaps(ordered)
        return ordered

    def _read(self, chat: Chat, reply: Reply) -> Reading:
        evidence = {"judge": self.judge.model, "reply": reply.refusal or reply.whole_text}
        if reply.refusal:
            return Reading(None, REFUSED, evidence)
        if (is_sound := _verdict(chat, reply)) is None:
            return Reading(None, CUT_OFF if reply.cut_off else UNREADABLE, evidence, {TALLY: True})
        finding = f"The judge finds the reasoning {'sound' if is_sound else 'unsound'}."
        evidence["explanation"] = explanation_of(chat.text, reply.text)
        return Reading(float(is_sound), finding, evidence, {TALLY: False})

    def _warn_of_gaps(self, readings: Sequence[Reading]) -> None:
        gaps = [reading for reading in readings if reading.value is None]
        if 2 * len(gaps) <= len(readings):
            return
        cause = max((UNREADABLE, CUT_OFF, REFUSED), key=[gap.finding for gap in gaps].count)
        example = next(gap.evidence["reply"] for gap in gaps if gap.finding == cause)
        way_out = f"Mend the server, or name a stronger model than {KEY}.model={self.judge.model}"
        if cause == CUT_OFF:
            way_out = f"Raise {KEY}.max_tokens={self.judge.max_tokens}"
        warn(
            f"{len(gaps)} of the judge's {len(readings)} verdicts are missing, so soundness says "
            f"little. {cause} One example: {quoted(str(example))} {way_out}, and the same command "
            "asks again."
        )


def _reasoning_of(response: str, question: Question) -> str:
    """That which the other measures take for it. No tokens are needed to find its characters."""
    parts = Parts(Response(response, None), question.options, AnswerForm(), lambda ids: "")
    return response[parts.reasoning.start : parts.reasoning.stop].strip() * bool(parts.sentences)


def _verdict(chat: Chat, reply: Reply) -> bool | None:
    """A reply that is cut off may hold a draft, in thinking whose opening tag the prompt has."""
    return None if reply.cut_off else read_verdict(chat.text, reply.text)


def _has_verdict(chat: Chat, reply: Reply) -> bool:
    return _verdict(chat, reply) is not None
