"""The benchmark: cases name trials, trials run in a lab, and the report judges their medians."""
