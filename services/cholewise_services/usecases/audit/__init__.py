"""Auditors' use cases: audit log, verification, recomputation and evaluation."""
