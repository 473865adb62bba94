"""Interface analysts' use cases: messages, replay and service status."""
