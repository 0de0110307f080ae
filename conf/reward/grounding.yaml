# The first half of reward=mediation.
defaults:
  - outcome
  - _self_

alpha:
  grounding: 0.5
