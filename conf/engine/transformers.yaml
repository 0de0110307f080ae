name: transformers
batch_tokens: 16384
