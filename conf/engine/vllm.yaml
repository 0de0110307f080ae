name: vllm
gpu_share: 0.5
# The size of the KV cache on a CPU.
batch_tokens: 16384
