# The weights of reward=rlrr and reward=scs together.
defaults:
  - scs
  - _self_

alpha:
  patterns: 0.1
  alignment: 0.1
  redundancy: 0.1
