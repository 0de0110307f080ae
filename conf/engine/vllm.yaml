name: vllm
gpu_share: ${unless_fitted:0.5}
# The size of the KV cache on a CPU.
batch_tokens: 16384
