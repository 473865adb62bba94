"""Clinicians' use cases: advice, findings, decisions, the worklist and CDS Hooks."""
