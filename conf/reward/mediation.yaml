defaults:
  - outcome
  - _self_

alpha:
  grounding: 0.5
  reliance: 0.5
