name: Qwen/Qwen3-VL-8B-Instruct
dtype: bfloat16
gradient_checkpointing: true
