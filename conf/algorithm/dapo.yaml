# DAPO, arXiv 2503.14476. conf/reward/outcome.yaml gives it the `overlong` term.
name: dapo
baseline: standardize
average: token
clip_high: 0.28
dynamic_sampling:
  term: accuracy
