"""The version of the guideline rules. Imports no NumPy."""

RULES_VERSION = 2  # increase it whenever the same case, model and policy can give different advice
