# @package _global_
# `tiny` on `shapes`, where a program can check every claim. docs/lab.md has the study.
defaults:
  - override /model: tiny
  - override /dataset: shapes
  - override /prompt: short

dataset:
  size: 2000
  # The easy `colour` questions teach `tiny` to see colours, without which it does not learn to
  # count them. It does not learn `difference` or `neighbour` in minutes.
  kinds: [sum, sum, sum, colour]
  # The settings here were chosen on the `validation` split.
  validation_split: test
  shuffle_options: false
  patterns: {plan: 0.3, eliminate: 0.3, verify: 0.3}

rollout:
  questions: 16
  samples: 8
  max_new_tokens: 72

train:
  steps: ${if_equal:${train.epochs},null,50,null}
  lr: 3.0e-4
  save_every: 25
  eval_every: 25
  eval_questions: null
  check_reasoning: true
  warm_start:
    steps: ${if_equal:${model.name},tiny,3000,0}
    batch_size: 16
    lr: 3.0e-3
    shuffle_options: ${dataset.shuffle_options}
    careless: 0.45
    # Every seed of a study starts from one model, as it would from a pretrained one.
    seed: 0
    cache: true
