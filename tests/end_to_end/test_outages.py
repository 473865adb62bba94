"""Commands and shutdown while the disk is full or the database is unreachable."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.drill.disk import TmpfsDisk, open_disk
from tests.support.deployment import Deployment
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient

# `serve` with a short exit timeout, and a writer that never closes.
STUCK_SERVICE = """
import threading
from cholewise_services.cli.main import main
from cholewise_services.server import lifecycle
from cholewise_store.writer import Writer

lifecycle.EXIT_TIMEOUT_SECONDS = 1
Writer.close = lambda self: threading.Event().wait()
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the disk is a tmpfs")
@pytest.mark.parametrize("is_in_use", [True, False], ids=["in use", "stopped"])
def test_backup_to_another_disk_succeeds_when_data_disk_is_full(fork_client, tmp_path, is_in_use):
    file = tmp_path / "backup.db"
    with open_disk(tmp_path / "disk") as disk, ExitStack() as stack:
        if not isinstance(disk, TmpfsDisk):
            pytest.skip("mounting is not permitted")
        service = stack.enter_context(open_in_process_service(disk.path))
        service.send(Patient.create().build_registration())
        event_count = service.verify_audit_log().events
        if not is_in_use:
            stack.close()
            service.database.close()
        with disk.fill_temporarily([]):
            result = fork_client.run_command(["backup", f"--data-dir={disk.path}", str(file)], dict(os.environ), 60)
    assert f"Wrote and verified {file}: {event_count} events" in result.stdout, result.stderr
    assert "backup.not_audited" in result.stderr


def test_sigterm_ends_service_whose_shutdown_hangs(tmp_path):
    command = [sys.executable, "-c", STUCK_SERVICE, "serve"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=Deployment(tmp_path).environment, text=True, **pipes) as process:
        try:
            assert any("is ready" in line for line in process.stdout)
            process.terminate()
            assert "service.stop_timed_out" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 1
