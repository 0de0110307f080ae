# The paper's ablation "perturbation only".
defaults:
  - scs
  - _self_

scs:
  truncation_ratio: 0.0
