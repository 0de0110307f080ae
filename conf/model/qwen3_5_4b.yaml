# @package _global_
# Its template opens <think> by default. That of the 2B and smaller ones writes an empty block
# unless prompt.template_options.enable_thinking=true.
model:
  name: Qwen/Qwen3.5-4B
  dtype: bfloat16
  gradient_checkpointing: true

rollout:
  # It was trained to think at length, and a response that is cut off has no answer.
  max_new_tokens: 2048
