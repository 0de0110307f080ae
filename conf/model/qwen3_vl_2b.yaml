name: Qwen/Qwen3-VL-2B-Instruct
dtype: bfloat16
gradient_checkpointing: true
