"""On-demand analyses: one patient's sensitivity, a simulated cohort, and the reproduction of the paper."""
