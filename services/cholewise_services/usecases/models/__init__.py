"""Model version management: validation, shadowing, comparison, promotion and rollback."""
