"""A process that takes the write lock and stops itself; on PostgreSQL, inside a COPY."""

import os
import subprocess
import sys
from contextlib import contextmanager

_SCRIPT = """
import os, signal, sys
from cholewise_store.database import Database

database = Database(sys.argv[1])
with database.acquire_write_lock() as connection:
    if not database.file:
        copy = connection.connection.cursor().copy("COPY senders FROM STDIN")
        copy.__enter__()
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@contextmanager
def freeze_writer(url):
    with subprocess.Popen([sys.executable, "-c", _SCRIPT, url]) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            yield process
        finally:
            process.kill()
