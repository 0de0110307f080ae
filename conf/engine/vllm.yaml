# It composes, for `experiment=paper`, but does not run yet.
name: vllm
batch_tokens: 16384
