# Supervised training on the dataset's rationales and answers. Only the name is read.
name: sft
baseline: none
whiten: false
clip: 0.2
kl:
  coef: 0.0
  estimator: k1
