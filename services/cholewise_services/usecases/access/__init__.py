"""Access tokens and console sessions."""
