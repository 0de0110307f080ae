name: google/gemma-3-4b-it
dtype: bfloat16
gradient_checkpointing: true
# 896 * 896, which is what its tower sees. Any image takes 256 tokens.
max_pixels: ${trained_max_pixels:${model.name},802816}
