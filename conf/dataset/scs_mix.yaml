# The paper's training mix. It composes, for `experiment=paper`, but has no reader yet.
name: scs_mix
path: null
split: train
validation_split: validation
limit: null
