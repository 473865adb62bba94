"""Accuracy statistics, validation on a table of cases, and the HTML report."""
