"""A reward that differs within every group, so that neither trainer can skip a response."""


def by_ids(completion_ids, **_):
    return [sum(ids) % 1009 / 1009 for ids in completion_ids]
