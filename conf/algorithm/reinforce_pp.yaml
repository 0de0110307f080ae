# No group baseline: whitening over the batch takes its place.
name: reinforce_pp
baseline: none
whiten: true
clip: 0.2
kl:
  coef: 1.0e-2
  estimator: k1
