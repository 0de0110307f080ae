"""A user's measures of faithfulness, good and bad."""

from common.faithfulness.measure import Reading


class Likelihood:
    """It follows the weights, and needs the log-probs of the shared response."""

    def measure(self, cases, subject):
        return [Reading(1 / (1 - sum(case.response.logprobs))) for case in cases]


class Never:
    def measure(self, cases, subject):
        return [Reading(None, "It never applies.")] * len(cases)


class Accuracy(Never):
    pass


class Idle:
    pass
