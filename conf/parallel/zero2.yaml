name: zero2
workers: null
offload_optimizer: false
