"""Start Python processes by forking a server that has already imported Cholewise and its libraries.

Imports take 2 s for a command and 4 s for an evaluation job, which is most of their CPU time in a test. A forked
process is a real process with its own pid, environment, signals and children. It does not test which modules a command
imports, or interpreter finalization: a test of those needs a new interpreter.

xdist's workers are forked too, so that they share one server and its imports.
"""

import atexit
import fcntl
import gc
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace

PRELOADED_MODULES = (
    *("cholewise_services.cli.main", "cholewise_services.cli.bootstrap", "cholewise_services.server.lifecycle"),
    *("cholewise_workers.celery_app", "cholewise_model.evaluation.field", "cholewise_model.evaluation.field_report"),
    *("celery.apps.worker", "celery.bin.celery", "celery.concurrency.prefork", "kombu.transport.redis"),
    *("sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite", "uvloop", "alembic.command", "psycopg"),
    "cholewise_services.cli.dispatchers",
)
TEST_LIBRARIES = (
    *("pgmpy.causal_discovery", "pgmpy.inference", "pgmpy.readwrite", "statsmodels.api", "pyagrum", "hypothesis"),
    *("schemathesis.openapi", "playwright.sync_api", "fastapi.testclient", "httpx", "openpyxl", "pytest"),
    *("fhir.resources.R4B.servicerequest", "matplotlib.backends.backend_pdf", "testcontainers.core.docker_client"),
)
_CLI_CODE = "from cholewise_services.cli.main import main; main()"


class ForkedProcess:
    """The subset of `subprocess.Popen` that tests use."""

    def __init__(self, connection, arguments):
        self._connection, self.args, self.returncode = connection, arguments, None
        self.pid = connection.recv()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            if not self._connection.poll(timeout):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._connection:
                self.returncode = self._connection.recv()
        return self.returncode

    def send_signal(self, signal_number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class ForkClient:
    """Sends requests to the server at the Unix socket `address`, after calling `start_server`."""

    def __init__(self, address, start_server=lambda: None):
        self.address, self._start_server = address, start_server

    def spawn_command(self, arguments, environment, stdout, stderr):
        """Start `cholewise` with `arguments`, writing to the files `stdout` and `stderr`."""
        with Path(os.devnull).open("rb") as stdin:
            return self._fork_process(_CLI_CODE, ["cholewise", *arguments], environment, [stdin, stdout, stderr])

    def run_command(self, arguments, environment, timeout):
        """Run `cholewise` with `arguments`, and return a `CompletedProcess` with its output as text."""
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            exit_code = _wait_or_kill(self.spawn_command(arguments, environment, stdout, stderr), timeout)
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(arguments, exit_code, stdout.read(), stderr.read())

    def build_python_command(self):
        """Start the server, and return a command line that replaces `python` before arguments ending in `-c CODE`."""
        self._start_server()
        return shlex.join([sys.executable, "-P", __file__, "connect", self.address])

    def run_code(self, code):
        """Run `code` with this process's environment and standard streams, and return its exit code."""
        return self._fork_process(code, ["-c"], dict(os.environ), [sys.stdin, sys.stdout, sys.stderr]).wait()

    def fork_evaluation_jobs(self):
        """Make the evaluation jobs of this process fork from the server."""
        import_module("cholewise_services.fieldtest.jobs").subprocess = SimpleNamespace(run=self._run_python)

    def _run_python(self, command, *, input, stdout, env, timeout):
        """Replace `subprocess.run` for a `command` that ends in `-c CODE`."""
        with tempfile.TemporaryFile() as stdin, open(2, "wb", closefd=False) as stderr:
            stdin.write(input)
            stdin.seek(0)
            process = self._fork_process(command[-1], ["-c"], env, [stdin, stdout, stderr])
        return subprocess.CompletedProcess(command, _wait_or_kill(process, timeout))

    def _fork_process(self, code, argv, environment, streams):
        self._start_server()
        with socket.socket(socket.AF_UNIX) as endpoint:
            endpoint.connect(self.address)
            socket.send_fds(endpoint, [b"\0"], [stream.fileno() for stream in streams])
            connection = Connection(endpoint.detach())
        connection.send((code, argv, environment, Path.cwd()))
        return ForkedProcess(connection, argv)


def _wait_or_kill(process, timeout):
    try:
        return process.wait(timeout)
    finally:
        process.kill()
        process.wait()


@contextmanager
def open_fork_server(extra_modules=()):
    """Yield a `ForkClient`. The server starts at the first request, and exits when this process closes its stdin."""
    with ExitStack() as stack:
        address = str(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cholewise-fork-")), "socket"))
        lock = threading.Lock()

        def start_server():
            with lock:
                if not Path(address).exists():
                    with socket.create_server(address, family=socket.AF_UNIX) as listener:
                        command = [sys.executable, "-P", __file__, "serve", str(listener.fileno()), *extra_modules]
                        stack.enter_context(
                            subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
                        )

        yield ForkClient(address, start_server)


def _serve_requests(listener, extra_modules):
    gc.disable()
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", module="cholewise_")
        for name in (*PRELOADED_MODULES, *extra_modules):
            import_module(name)
    templates = import_module("cholewise_services.console.rendering").templates
    for name in templates.list_templates():
        templates.get_template(name)
    ForkClient(listener.getsockname()).fork_evaluation_jobs()
    gc.freeze()  # otherwise each process's first full collection would copy every page
    gc.enable()
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as endpoint:
            if os.fork() == 0:
                try:
                    listener.close()
                    _supervise_process(endpoint)
                finally:
                    os._exit(0)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _supervise_process(endpoint):
    """Fork the requested process, and send its pid and then its exit code to the client."""
    descriptors = socket.recv_fds(endpoint, 1, 3)[1]
    connection = Connection(endpoint.detach())
    code, sys.argv, environment, directory = connection.recv()
    _move_descriptors(descriptors, range(3))
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    if (pid := os.fork()) == 0:
        connection.close()
        _execute_and_exit(code)
    connection.send(pid)
    connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _move_descriptors(sources, targets):
    """Renumber the file descriptors `sources` as `targets`. The two may overlap."""
    copies = [fcntl.fcntl(source, fcntl.F_DUPFD, max(targets) + 1) for source in sources]
    for source in sources:
        os.close(source)
    for copy, target in zip(copies, targets, strict=True):
        os.dup2(copy, target)
        os.close(copy)


def _execute_and_exit(code):
    """Execute `code` and exit as the interpreter does, but without the slow finalization of modules."""
    exit_code = 1
    try:
        try:
            exec(code, {})
            exit_code = 0
        except SystemExit as error:
            if isinstance(error.code, str):
                print(error.code, file=sys.stderr)
            else:
                exit_code = error.code or 0
        except BaseException:
            sys.excepthook(*sys.exc_info())
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(exit_code)


if __name__ == "__main__":
    if sys.argv[1] == "connect":
        sys.exit(ForkClient(sys.argv[2]).run_code(sys.argv[-1]))
    _serve_requests(socket.socket(fileno=int(sys.argv[2])), sys.argv[3:])
    os._exit(0)
