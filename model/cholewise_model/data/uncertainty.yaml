# How far a sensitivity analysis takes each figure from its stated value. All of these are assumed: the paper gives
# no sample sizes. A factor of 2 means from half to double, and is read as a 95% interval.

# For a probability in the model, the factor applies to its odds.
printed: 1.5            # in the paper's Table I or II
from_a_study: 2         # published, or reconstructed from or fitted to a published frequency
other: 3                # estimated, assumed, learned, imported or set by a site

# For a fee, dose, delay or loss of QALYs in the policy, it applies to the amount.
sourced_amount: 1.5
assumed_amount: 2
