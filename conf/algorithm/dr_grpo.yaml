# Dr. GRPO, arXiv 2503.20783: no division by a group's spread, or by a response's length.
name: dr_grpo
baseline: mean
average: constant
