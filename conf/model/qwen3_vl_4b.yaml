name: Qwen/Qwen3-VL-4B-Instruct
dtype: bfloat16
gradient_checkpointing: true
