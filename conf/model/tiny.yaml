# @package _global_
# A randomly initialised Qwen2.5-VL, built on the spot.
model:
  name: tiny
  # 84 * 84: one token for each cell of a `shapes` picture.
  max_pixels: ${trained_max_pixels:${model.name},7056}

rollout:
  max_new_tokens: 48

train:
  steps: ${if_equal:${train.epochs},null,20,null}
  lr: 3.0e-4
  eval_questions: 200
  warm_start:
    steps: ${if_equal:${model.name},tiny,150,0}
    batch_size: 8
    lr: 3.0e-3
