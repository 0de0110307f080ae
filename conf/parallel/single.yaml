name: single
workers: null
offload_optimizer: false
