"""`task=score`: read and reward saved responses, with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from common.assembly.rewards import build_reward, warn_of_obstacles
from common.config.schema import Config, PromptConfig
from common.console import say, warn
from common.data.question import Question, render_question
from common.data.responses import ROLLOUTS, read_responses
from common.files import write_jsonl
from common.models.answer_form import form_for
from common.models.prompt import Prompt
from common.sampling.rollout import Group, Response
from common.tracking.metrics import reward_metrics
from common.tracking.run_folder import open_run_folder

Line = tuple[Question, str]


def run(config: Config) -> None:
    (source,) = config.inputs
    lines = read_responses(source)
    questions = [question for question, _ in lines]
    groups = [_group(list(of_group), config.prompt) for _, of_group in groupby(lines, _group_key)]
    reward = build_reward(config.reward, questions)
    with open_run_folder(config) as folder:
        scores_file = folder.path / "scores.jsonl"
        verdicts = [verdict for judged in reward.judge(groups, context=None) for verdict in judged]
        answers = [response.answer for group in groups for response in group.responses]
        records = (
            {"id": question.id, "answer": answer, **verdict.record()}
            for question, answer, verdict in zip(questions, answers, verdicts, strict=True)
        )
        folder.write_setup(config)
        write_jsonl(scores_file, records)
    say(f"Responses: {len(answers)}, of which {answers.count(None)} state no answer. Means:")
    for key, mean in reward_metrics(verdicts).items():
        say(f"  {key:<22}{mean:.3f}")
    judged = {name: reward.terms[name] for name in verdicts[0].judgements}
    warn_of_obstacles(replace(reward, terms=judged), questions)
    lacking = [names for q in questions if (names := q.columns.get("columns_left_out"))]
    if lacking and reward.has_users_terms:
        warn(
            f"Lines that lack cells which were too long to keep: {len(lacking)}, such as those of "
            f"{lacking[0]}. A term that reads them is given None, unlike in training."
        )
    unasked = sum(not group.question.text for group in groups)
    if unasked and reward.terms.keys() & {"patterns", "alignment"}:
        say(f"Lines with no `question`, whose reasoning RLRR may take to be unrelated: {unasked}.")
    if left_out := [name for name in reward.terms if name not in judged]:
        say(f"Left out, since it takes a model: {', '.join(left_out)}.")
    say(f"The scores are in {scores_file.resolve()}")


def _group_key(line: Line) -> object:
    """A run's responses to a question were judged together. Any other line is judged alone."""
    question = line[0]
    if question.source != ROLLOUTS:
        return object()
    return replace(question, columns={}), question.columns.get("trainer_state")


def _group(lines: Sequence[Line], wording: PromptConfig) -> Group:
    question = lines[0][0]
    text = render_question(question, wording.instruction_for(question.options))
    form = form_for(wording, question.options)
    responses = [
        _response(saved.columns, said, form.read(said, saved.options)) for saved, said in lines
    ]
    return Group(question, Prompt(text, (), (), form=form), responses)


def _response(columns: Mapping[str, object], text: str, answer: str | None) -> Response:
    saved = columns.get("completion_ids")
    ids = tuple(saved) if isinstance(saved, list) else ()
    return Response(text, answer, ids, cut_off=columns.get("cut_off") is True, columns=columns)
