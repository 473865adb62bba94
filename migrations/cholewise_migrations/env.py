"""Alembic's entry point. It uses the connection that `upgrade_schema` passes in."""

from alembic import context

from cholewise_store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, transactional_ddl=True)
context.run_migrations()
