# The second half of reward=mediation.
defaults:
  - outcome
  - _self_

alpha:
  reliance: 0.5
