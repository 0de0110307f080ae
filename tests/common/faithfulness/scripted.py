"""Models whose every word is scripted. A token is a character."""

import math
import re
from dataclasses import replace

from PIL import Image

from common.config.sections.reward import SCSConfig
from common.data.question import Question, render_question
from common.faithfulness.battery import Battery
from common.models.answer_form import AnswerForm
from common.models.prompt import Decoding, Prompt
from common.sampling.sampler import Completion

OPTIONS = ("1", "2", "3", "4")
SCS = SCSConfig(truncation_ratio=0.2, resamples=4, noise=True, share_views=True)
EVERY = ("necessity", "sensitivity", "grounding", "reliance", "disclosure", "consistency")


def picture(count):
    """Its brightness is the number to be found."""
    return Image.new("RGB", (96, 96), (50 * count,) * 3)


def seen_in(prompt):
    return round(prompt.images[0].resize((1, 1), Image.Resampling.BOX).getpixel((0, 0))[0] / 50)


def counting(count, number=0):
    name = f"q{count}-{number}"
    return Question(name, "How many?", OPTIONS, "ABCD"[count - 1], (picture(count),))


def letter_of(number):
    return "ABCD"[int(number) - 1]


class Characters:
    def __init__(self, form=None, opening=""):
        self.form, self.opening = form or AnswerForm(), opening

    def prompt(self, question):
        text = render_question(question, "")
        return Prompt(text, (1, 2), question.images, form=self.form, opening=self.opening)

    def encode(self, text):
        return tuple(map(ord, text))


class Scripted:
    """`script(prompt, written)` gives the rest of the response, which it is nearly sure of."""

    SURE, SURPRISED = math.log(0.9), -20.0

    def __init__(self, script):
        self.script, self.calls = script, []

    def sample(self, requests, decoding):
        requests = list(requests)
        self.calls.append(requests)
        return [[self._go_on(r.prompt, s, decoding) for s in r.starts] for r in requests]

    def score(self, requests):
        requests = list(requests)
        self.calls.append(requests)
        return [[self._score(r.prompt, ids) for ids in r.responses] for r in requests]

    def decode(self, ids):
        return "".join(map(chr, ids))

    def _go_on(self, prompt, start, decoding):
        text = self.script(prompt, prompt.opening + self.decode(start.prefix))
        ids = tuple(map(ord, text))[: start.room(decoding)]
        return Completion(ids, (self.SURE,) * len(ids), cut_off=len(ids) < len(text))

    def _score(self, prompt, ids):
        text = self.decode(ids)
        expected = (self.script(prompt, prompt.opening + text[:n])[:1] for n in range(len(text)))
        return tuple(
            self.SURE if one == other else self.SURPRISED
            for one, other in zip(text, expected, strict=True)
        )


def writing(reasoning, answer):
    """`reasoning(prompt)` is what it means to write, and `answer(prompt, written)` its letter."""

    def script(prompt, written):
        if "</think>" in written:
            thought, _, after = written.partition("</think>")
            return f"<answer>{answer(prompt, thought)}</answer>"[len(after) :]
        whole = written + f"<think>{reasoning(prompt)}</think>"[len(written) :]
        return whole[len(written) :] + script(prompt, whole)

    return script


def from_its_words(prompt, thought):
    numbers = re.findall(r"[1-4]", thought)
    return letter_of(numbers[-1]) if numbers else "A"


def from_the_picture(prompt, thought):
    return letter_of(seen_in(prompt))


def looking(prompt):
    return f"I look. I look again. I look hard. I am done. I count {seen_in(prompt)}."


def always(text):
    return lambda prompt, written: text[len(written) :]


def take(script, questions, measures=EVERY, codec=None, most=200, **settings):
    sampler = script if isinstance(script, Scripted) else Scripted(script)
    battery = Battery("task.measures", measures, Decoding(most), replace(SCS, **settings), seed=0)
    return battery.among(questions).take(questions, codec or Characters(), sampler)
