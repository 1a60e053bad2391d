"""Alembic's entry point. `sojourn migrate` supplies the connection, inside the transaction that it locks."""

from alembic import context

from worker.store.tables import SCHEMA

context.configure(connection=context.config.attributes["connection"], version_table_schema=SCHEMA)
context.run_migrations()
