"""`task=score`: read and reward saved responses, with no model."""

from common.assembly.rewards import build_reward
from common.config.schema import Config
from common.console import say
from common.data.question import render_question
from common.data.responses import read_responses
from common.errors import UserError
from common.files import write_jsonl
from common.grading.answer import read_answer
from common.models.prompt import Prompt
from common.sampling.rollout import Group, Response
from common.tracking.metrics import reward_metrics
from common.tracking.run_folder import open_run_folder


def run(config: Config) -> None:
    (source,) = config.inputs
    instruction_for = config.prompt.instruction_for
    groups = [
        Group(
            question,
            Prompt(render_question(question, instruction_for(question.options)), (), ()),
            [Response(text, read_answer(text, question.options))],
        )
        for question, text in read_responses(source)
    ]
    reward = build_reward(config.reward, [group.question for group in groups])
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
    if without_gold := sum(group.question.gold is None for group in groups):
        say(f"Lines with no `gold`, and so no accuracy: {without_gold}.")
    unasked = sum(not group.question.text for group in groups)
    if unasked and reward.terms.keys() & {"patterns", "alignment"}:
        say(f"Lines with no `question`, whose reasoning RLRR may take to be unrelated: {unasked}.")
    if left_out := [name for name in reward.terms if name not in verdicts[0].judgements]:
        say(f"Left out, since it takes a model: {', '.join(left_out)}.")
    say(f"The scores are in {scores_file.resolve()}")
