"""The lab: faulty rationales to learn from, and a checker that knows the truth of `shapes`."""
