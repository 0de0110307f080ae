"""`task=score`: read and reward saved responses, with no model."""

from dataclasses import replace

from common.assembly.rewards import build_reward, warn_of_obstacles
from common.config.schema import Config, PromptConfig
from common.console import say
from common.data.question import Question, render_question
from common.data.responses import read_responses
from common.errors import UserError
from common.files import write_jsonl
from common.models.answer_form import form_for
from common.models.prompt import Prompt
from common.sampling.rollout import Group, Response
from common.tracking.metrics import reward_metrics
from common.tracking.run_folder import open_run_folder


def run(config: Config) -> None:
    (source,) = config.inputs
    groups = [_group(question, text, config.prompt) for question, text in read_responses(source)]
    questions = [group.question for group in groups]
    reward = build_reward(config.reward, questions)
    with open_run_folder(config) as folder:
        scores_file = folder.path / "scores.jsonl"
        if scores_file.exists() and scores_file.samefile(source):
            raise UserError(f"input={source} would be overwritten. Choose another output_dir.")
        verdicts = [verdict for (verdict,) in reward.judge(groups, context=None)]
        answers = [group.responses[0].answer for group in groups]
        records = (
            {"id": group.question.id, "answer": answer, **verdict.record()}
            for group, answer, verdict in zip(groups, answers, verdicts, strict=True)
        )
        folder.write_setup(config)
        write_jsonl(scores_file, records)
    say(f"Responses: {len(answers)}, of which {answers.count(None)} state no answer. Means:")
    for key, mean in reward_metrics(verdicts).items():
        say(f"  {key:<22}{mean:.3f}")
    judged = {name: reward.terms[name] for name in verdicts[0].judgements}
    warn_of_obstacles(replace(reward, terms=judged), questions)
    unasked = sum(not group.question.text for group in groups)
    if unasked and reward.terms.keys() & {"patterns", "alignment"}:
        say(f"Lines with no `question`, whose reasoning RLRR may take to be unrelated: {unasked}.")
    if left_out := [name for name in reward.terms if name not in judged]:
        say(f"Left out, since it takes a model: {', '.join(left_out)}.")
    say(f"The scores are in {scores_file.resolve()}")


def _group(question: Question, response: str, wording: PromptConfig) -> Group:
    text = render_question(question, wording.instruction_for(question.options))
    form = form_for(wording, question.options)
    answer = form.read(response, question.options)
    return Group(question, Prompt(text, (), (), form=form), [Response(response, answer)])
