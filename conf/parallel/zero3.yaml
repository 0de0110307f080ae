name: zero3
workers: null
offload_optimizer: false
