name: OpenGVLab/InternVL3-8B-hf
dtype: bfloat16
gradient_checkpointing: true
