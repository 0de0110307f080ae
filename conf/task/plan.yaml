name: plan
# The card's memory, as it is sold. By default that of the card found, or else 80.
gpu_gb: null
# Each has parallel.workers GPUs.
nodes: 1
# The most in one question.
images: 1
