"""Our job, with mediation scoring every response. An untrained model earns that for few."""

from functools import partial

import run
from common.rewards import mediation
from common.sampling.parts import Parts
from common.sampling.rollout import response_text


def every_response(group, context):
    text_of = partial(response_text, context.sampler, group.prompt)
    options, form = group.question.options, group.prompt.form
    return [Parts(one, options, form, text_of) for one in group.responses]


if __name__ == "__main__":
    mediation._payable = every_response
    run.main()
