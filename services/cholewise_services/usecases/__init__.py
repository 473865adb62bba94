"""Use cases: a role check, a transaction and an audit event, shared by the API, the console and the CLI."""
