"""Parameter learning, structure search, and import and export of models."""
