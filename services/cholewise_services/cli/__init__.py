"""The command line. Commands import their dependencies when they run, to keep start-up fast."""
