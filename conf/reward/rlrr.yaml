defaults:
  - outcome
  - _self_

alpha:
  patterns: 0.1
  alignment: 0.1
  redundancy: 0.1
