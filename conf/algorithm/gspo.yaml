# GSPO, arXiv 2507.18071: a response has one ratio, and is clipped as a whole.
name: gspo
baseline: standardize
loss: gspo
clip: 3.0e-4
clip_high: 4.0e-4
