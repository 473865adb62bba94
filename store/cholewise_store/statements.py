"""SQLAlchemy statements compiled once and run on the driver's cursor.

Core spends 100 µs or more around each execution, several times what SQLite needs for it. Statements that run for
every message use `PreparedStatement`; all others use Core.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from sqlalchemy import ClauseElement, ColumnElement, Dialect, Executable, Table, bindparam
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType


class _InList(FunctionElement[bool]):
    inherit_cache = True


@compiles(_InList, "sqlite")
def _compile_in_list_for_sqlite(element: _InList, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_InList, "postgresql")
def _compile_in_list_for_postgresql(element: _InList, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({values})"


def in_list(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """Return an `IN` condition whose SQL is the same for any length of the list bound to `parameter`."""
    return _InList(column, bindparam(parameter, type_=NullType()))


class PreparedStatement:
    def __init__(self, statement: Executable | Callable[[Dialect], Executable]) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, dict[str, Any], tuple[str, ...] | None]] = {}

    def bind_parameters(self, dialect: Dialect, rows: list[dict[str, Any]]) -> tuple[str, list[Any]]:
        """Return the SQL for `dialect`, and `rows` in the driver's parameter style."""
        sql, constants, positions = self._compiled.get(dialect.name) or self._compile_statement(dialect)
        if constants:
            rows = [constants | row for row in rows]
        if positions is None:
            return sql, rows
        return sql, [[_encode_sqlite_parameter(row[name]) for name in positions] for row in rows]

    def _compile_statement(self, dialect: Dialect) -> tuple[str, dict[str, Any], tuple[str, ...] | None]:
        statement = self._statement(dialect) if callable(self._statement) else self._statement
        assert isinstance(statement, ClauseElement)
        compiled = statement.compile(dialect=dialect)
        assert isinstance(compiled, SQLCompiler)
        constants = {name: bound.value for bound, name in compiled.bind_names.items() if not bound.required}
        positions = tuple(compiled.positiontup or ()) if dialect.positional else None
        self._compiled[dialect.name] = compiled.string, constants, positions
        return self._compiled[dialect.name]


def _encode_sqlite_parameter(value: object) -> object:
    return msgspec.json.encode(value).decode() if type(value) is list else value


def prepare_upsert(
    table: Table,
    *,
    replace: tuple[str, ...],
    add: tuple[str, ...] = (),
    compute: Callable[[Any], dict[str, ColumnElement[Any]]] = lambda new: {},
) -> PreparedStatement:
    """Return an INSERT that, on a primary key conflict, overwrites `replace` columns and increments `add` columns.

    `compute` receives the columns of the new row and returns the expressions for any other columns.
    """

    def build(dialect: Dialect) -> Executable:
        insert = sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)
        statement = insert.values({name: bindparam(name) for name in get_column_names(table)})
        excluded = statement.excluded
        update = {name: table.c[name] + excluded[name] for name in add} | {name: excluded[name] for name in replace}
        update |= compute(excluded)
        return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=update)

    return PreparedStatement(build)


@cache
def get_column_names(table: Table) -> tuple[str, ...]:
    return tuple(str(column.name) for column in table.columns)
