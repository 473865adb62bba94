"""The server process: application assembly, listeners, middleware and metrics."""
