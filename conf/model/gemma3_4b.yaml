name: google/gemma-3-4b-it
dtype: bfloat16
gradient_checkpointing: true
