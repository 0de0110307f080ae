# For `tiny` in the lab, where the usual instruction would be half of every sequence.
defaults:
  - think
  - _self_

instruction: Think step by step.
