# Each response is compared with the mean of the others in its group.
name: rloo
baseline: leave_one_out
whiten: true
clip: 0.2
kl:
  coef: 0.0
  estimator: k1
