"""The network file and the inference engine."""
