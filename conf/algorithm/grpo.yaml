# Each response is compared with its group's mean, in units of the group's spread.
name: grpo
baseline: standardize
whiten: false
clip: 0.2
kl:
  coef: 1.0e-3
  estimator: k3
