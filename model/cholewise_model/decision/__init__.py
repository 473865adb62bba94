"""The policy and the influence diagram."""
