# The paper's ablation "truncation only".
defaults:
  - scs
  - _self_

scs:
  noise: false
