# CISPO, arXiv 2506.13585: every token keeps its gradient, weighted by a ratio of at most 5.
name: cispo
baseline: standardize
loss: cispo
average: token
clip_high: 4.0
