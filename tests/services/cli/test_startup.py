import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from cholewise_migrations import upgrade_schema
from cholewise_store.database import Database
from tests.support.deployment import is_running, wait_until


@pytest.mark.skipif(sys.platform != "linux", reason="the children are forked only on Linux")
def test_serve_imports_no_unused_library_and_each_forked_child_exits_with_it(tmp_path):
    with closing(Database(tmp_path / "cholewise.db")) as database:
        upgrade_schema(database)
    command = [sys.executable, "-X", "importtime", "-c", "from cholewise_services.cli.main import main; main()"]
    command += ["serve", "--data-dir", tmp_path, "--http-port", "0", "--mllp-port", "0"]
    log_file, children = tmp_path / "stderr", []
    with log_file.open("w") as stderr, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr) as process:
        try:
            assert b"is ready" in process.stdout.readline()
            children = filing_child, advice_child = psutil.Process(process.pid).children()
            advice_child.suspend()  # it was forked second, so it inherited the parent's end of the other's pipe
            process.kill()
            wait_until(lambda: not is_running(filing_child))
            advice_child.resume()
            wait_until(lambda: not is_running(advice_child))
        finally:
            for item in (process, *children):
                with suppress(psutil.NoSuchProcess):
                    item.kill()
    modules = [line.rpartition("|")[2].strip() for line in log_file.read_text().splitlines()]
    assert modules.count("sqlalchemy.engine.base") == 1
    assert not {"psycopg", "alembic", "celery", "rich.console", "scipy"}.intersection(modules)
