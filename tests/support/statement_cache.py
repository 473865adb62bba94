"""Share SQLAlchemy's compiled statements among engines. Otherwise each test's new database compiles them all again."""

from sqlalchemy import Engine, event


class _CacheByDialectName:
    """SQLAlchemy's keys start with the engine's own dialect instance, which this replaces with its name."""

    def __init__(self):
        self._statements = {}

    def get(self, key):
        return self._statements.get((key[0].name, *key[1:]))

    def __setitem__(self, key, statement):
        self._statements[key[0].name, *key[1:]] = statement


def share_compiled_statements():
    cache = _CacheByDialectName()
    event.listen(Engine, "engine_connect", lambda connection: connection.execution_options(compiled_cache=cache))
