"""The timeouts of database calls."""

from msgspec import Struct


class Timeouts(Struct, frozen=True):
    """`response_seconds` is the `timeout` parameter of the database URL. The others are multiples of it."""

    response_seconds: float = 5  # the longest silence of a server that is not executing the statement

    @property
    def frozen_writer_seconds(self) -> float:
        """The time after which a process that makes no progress loses the write lock."""
        return 2 * self.response_seconds

    @property
    def lock_seconds(self) -> float:
        """The longest wait for a lock or a pooled connection."""
        return 4 * self.response_seconds

    @property
    def statement_seconds(self) -> float:
        """The longest wait for a statement that the server is executing."""
        return 180 * self.response_seconds
