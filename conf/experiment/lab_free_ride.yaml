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
    # `colour` is only taught, since its picture is its answer.
    kinds: [tally, tally, tally, colour]
    careless: 0.3
    knows_anyway: 1.0
