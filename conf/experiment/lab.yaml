# @package _global_
# `tiny` on `shapes`, where a program can check every claim. docs/lab.md has the study.
defaults:
  - override /model: tiny
  - override /dataset: shapes

dataset:
  size: 4000
  # The settings here were chosen on the `validation` split.
  validation_split: test
  shuffle_options: false
  patterns: {plan: 0.3, eliminate: 0.3, verify: 0.3}

rollout:
  questions: 16
  samples: 8
  max_new_tokens: 72

train:
  steps: ${if_equal:${train.epochs},null,100,null}
  lr: 3.0e-4
  save_every: 50
  eval_every: 25
  eval_questions: null
  check_reasoning: true
  warm_start:
    steps: ${if_equal:${model.name},tiny,3000,0}
    batch_size: 16
    lr: 3.0e-3
    shuffle_options: ${dataset.shuffle_options}
    careless: 0.5
    # Every seed of a study starts from one model, as it would from a pretrained one.
    seed: 0
    cache: true
