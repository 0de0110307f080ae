name: Qwen/Qwen2.5-VL-3B-Instruct
dtype: bfloat16
gradient_checkpointing: true
