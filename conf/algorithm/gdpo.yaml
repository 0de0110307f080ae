# GDPO, arXiv 2601.05242: each term is standardized in its group before the terms are summed.
name: gdpo
baseline: standardize_terms
