"""A reward that differs within a group even where no response has an answer."""


def reward_by_ids(completion_ids, **_):
    return [sum(ids) % 101 / 100 for ids in completion_ids]
