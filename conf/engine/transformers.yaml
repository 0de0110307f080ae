name: transformers
batch_tokens: ${unless_fitted:16384}
