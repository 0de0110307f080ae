# It composes, for `experiment=paper`, but does not run yet.
name: zero3
