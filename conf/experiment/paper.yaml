# @package _global_
# What the paper's four tables share. conf/preset/paper_ALGORITHM.yaml adds the rest.
# Its 1,024 prompt tokens and its usual k of 0.8 are the defaults. Setting them here would undo
# task=eval's longer prompts and reward=scs_noise.
defaults:
  - override /model: qwen2_5_vl_7b
  - override /dataset: scs_mix
  - override /engine: vllm
  - override /parallel: zero3

rollout:
  questions: 128
  temperature: 1.0
  max_new_tokens: 3000

train:
  steps: null
  epochs: 1
  lr: 1.0e-6
  batch_size: 128
  save_every: 10
  eval_every: 10
