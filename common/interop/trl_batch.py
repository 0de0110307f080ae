"""What TRL hands a reward function, as the groups that our terms judge."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from common.config.schema import Config
from common.console import warn
from common.errors import UserError
from common.interop.rows import read_question
from common.interop.trl_sampler import TRLSampler
from common.models.answer_form import form_for
from common.models.borrowed import Chat, ChatPrompt, parts_of
from common.models.chat import opening_of
from common.rewards.term import StepContext
from common.sampling.rollout import Group, Response, response_text
from common.seeding import derive_seed

# Enough for `<think>` and the space after it, if each character is a token.
OPENING_TOKENS = 16


class BatchReader:
    def __init__(self, trainer: Any, config: Config) -> None:
        self.trainer, self._config = trainer, config
        self._sampler = TRLSampler(trainer, config.engine.batch_tokens)
        self._has_read_a_row = False
        self._faults: set[str] = set()

    def context(self) -> StepContext:
        state, sampler = self.trainer.state, self._sampler
        step = state.global_step + 1
        seed = derive_seed(self.trainer.args.seed, step)
        return StepContext(step, state.max_steps, seed, sampler, sampler.decoding)

    def groups(
        self,
        prompts: Sequence[Chat | str],
        completion_ids: Sequence[Sequence[int]],
        columns: Mapping[str, Sequence[object]],
    ) -> list[tuple[list[int], Group]]:
        """Each with its responses' places in the batch. A row that is no question has none."""
        groups, faults = [], []
        for first_sample, places in self._parts(prompts):
            cells = {name: column[places[0]] for name, column in columns.items()}
            sampled = [tuple(completion_ids[place]) for place in places]
            try:
                group = self._group(prompts[places[0]], cells, sampled, first_sample)
            except ValueError as error:
                faults.append(f"the row that asks {_asked(prompts[places[0]])[:60]!r}: {error}")
            else:
                groups.append((places, group))
        self._has_read_a_row |= bool(groups)
        if not self._has_read_a_row:
            raise UserError(f"No row of the first batch can be rewarded, such as {faults[0]}.")
        for fault in sorted(set(faults) - self._faults):
            warn(f"There is no reward for {fault}.")
        self._faults.update(faults)
        return groups

    def _parts(self, prompts: Sequence[Chat | str]) -> Iterator[tuple[int, list[int]]]:
        """TRL deals a step's responses out in equal runs, which may begin inside a group."""
        trainer = self.trainer
        size = trainer.num_generations if trainer.model.training else trainer.num_generations_eval
        before = trainer.accelerator.process_index * len(prompts)
        for _, run in groupby(range(len(prompts)), lambda n: ((before + n) // size, prompts[n])):
            places = list(run)
            yield (before + places[0]) % size, places

    def _group(
        self,
        turns: Chat | str,
        cells: Mapping[str, object],
        sampled: Sequence[tuple[int, ...]],
        first_sample: int,
    ) -> Group:
        codec = self._sampler.codec
        chat = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
        images, text = codec.images_in(chat), _asked(turns)
        if isinstance(turns, str):
            # A chat that the user has rendered. Its marks would cling to the last option.
            text = codec.without_control_tokens(text)
        question = read_question(cells, text, images, self._config.dataset)
        # The format may be asked for in any turn.
        wording = replace(
            self._config.prompt, instruction=" ".join(map(_text_of, chat)), open_instruction=None
        )
        form = form_for(wording, question.options)
        ids = tuple(codec.inputs_of(turns, images)["input_ids"][0].tolist())
        opening = opening_of(codec.decode(ids[-OPENING_TOKENS:]))
        prompt = ChatPrompt(
            text, ids, images, form=form, opening=opening, turns=chat, first_sample=first_sample
        )
        responses = []
        for own in sampled:
            said = response_text(self._sampler, prompt, own)
            is_cut_off = not own or own[-1] not in codec.stop_ids
            responses.append(Response(said, form.read(said, question.options), own, (), is_cut_off))
        return Group(question, prompt, responses)


def _text_of(turn: Mapping[str, Any]) -> str:
    return "\n".join(part["text"] for part in parts_of(turn) if part["type"] == "text")


def _asked(turns: Chat | str) -> str:
    """The user's last turn, since earlier ones are examples."""
    if isinstance(turns, str):
        return turns
    return next((_text_of(turn) for turn in reversed(turns) if turn["role"] == "user"), "")
