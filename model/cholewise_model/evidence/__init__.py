"""Observations, result versions and case construction."""
