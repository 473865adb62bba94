"""Signed checkpoints of the audit log, stored outside the database."""
