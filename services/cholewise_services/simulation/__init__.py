"""A seeded hospital simulation that drives the real intake, advice task and use cases."""
