# Each response is compared with its group's mean.
name: reinforce_pp_baseline
baseline: mean
whiten: true
clip: 0.2
kl:
  coef: 0.0
  estimator: k1
