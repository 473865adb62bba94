"""Actors, roles, and verification of JWTs and their signing keys."""
