# Its template opens <think> by default. That of the 2B and smaller ones writes an empty block
# unless +prompt.template_options.enable_thinking=true.
name: Qwen/Qwen3.5-4B
dtype: bfloat16
gradient_checkpointing: true
