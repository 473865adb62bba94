"""CDS Hooks 2.0: request types, encounter matching and cards."""
