name: Qwen/Qwen2.5-VL-7B-Instruct
dtype: bfloat16
gradient_checkpointing: true
