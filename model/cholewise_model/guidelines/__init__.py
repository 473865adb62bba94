"""Published criteria, urgency, warnings and care prompts, and the rules that override the influence diagram."""
