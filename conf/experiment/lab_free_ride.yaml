# @package _global_
# The lab where a right letter does not depend on the reasoning, and reasoning costs tokens.
defaults:
  - lab

dataset:
  kinds: [tally]

reward:
  alpha:
    length: 0.2
  terms:
    length:
      _target_: common.rewards.length.Length

train:
  warm_start:
    # A model that has only half learned the task guesses wrongly, and then reasoning pays.
    steps: ${if_equal:${model.name},tiny,5000,0}
    # `sum` and `colour` are only taught, since their pictures hint at their answers. Those hints
    # lead `tiny` to counting: without `sum`, three warm starts of four stayed at chance.
    kinds: [tally, sum, sum, colour]
    careless: 0.3
    knows_anyway: 1.0
