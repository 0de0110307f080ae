"""One file for each measure. `consistency` is in scs/, with the term that it scales."""
