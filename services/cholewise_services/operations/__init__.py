"""Maintenance of a deployment: backup, restore, purge and health checks."""
