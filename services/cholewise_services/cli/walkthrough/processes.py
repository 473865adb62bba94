"""Runs `cholewise` subprocesses on a temporary directory, without the user's `CHOLEWISE_*` settings."""

import http.client
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from cholewise_model.errors import CholewiseError
from cholewise_model.inference.network import DEFAULT_MODEL
from cholewise_services.auth.roles import ROLES, Role
from cholewise_services.cli.bootstrap import get_cli_actor, open_service
from cholewise_services.usecases.access.tokens import create_token

HOST = "127.0.0.1"
REQUEST_TIMEOUT_SECONDS = 90
RETRY_DELAY_SECONDS = 0.2
STOP_TIMEOUT_SECONDS = 5
TOKEN_DAYS = 7
_CHOLEWISE = (sys.executable, "-P", "-c", "from cholewise_services.cli.main import main; main()")
_READY = re.compile(r"ready: HTTP on \S+:(\d+), MLLP on \S+:(\d+)")


@dataclass(frozen=True)
class Subcommand:
    process: subprocess.Popen[str]
    log: Path

    def build_error(self) -> CholewiseError:
        last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        return CholewiseError(f"The demo's `cholewise {self.log.stem}` exited with {self.process.wait()}. {last_line}")

    def wait_for_exit(self) -> None:
        self.process.communicate()
        if self.process.returncode:
            raise self.build_error()


@contextmanager
def start_subcommand(command: str, data_directory: Path, *arguments: str) -> Iterator[Subcommand]:
    data_directory.mkdir(exist_ok=True)
    log = data_directory / f"{command}.log"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CHOLEWISE_")}
    command_line = [*_CHOLEWISE, command, "--data-dir", str(data_directory), *arguments]
    with (
        log.open("w") as error_log,
        subprocess.Popen(
            command_line, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=error_log, text=True
        ) as process,
    ):
        try:
            yield Subcommand(process, log)
        finally:
            process.terminate()
            try:
                process.wait(STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


@dataclass(frozen=True)
class TemporaryService:
    command: Subcommand
    http_port: int
    mllp_port: int
    tokens: dict[Role, str]

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.http_port}"

    def send_request(self, path: str, body: object = None, response_type: Any = Any) -> Any:
        """GET `path`, or POST `body` to it, as the clinician, and return the response as `response_type`."""
        deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
        status, content = self._send_once(path, body)
        while status == 503 and time.monotonic() < deadline:  # on a slow host, the worker is still starting
            time.sleep(RETRY_DELAY_SECONDS)
            status, content = self._send_once(path, body)
        if status >= 400:
            raise CholewiseError(f"The demo's service answered {status}: {content.decode()}")
        return msgspec.json.decode(content, type=response_type)

    def _send_once(self, path: str, body: object) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self.tokens['clinician']}", "Content-Type": "application/json"}
        with closing(http.client.HTTPConnection(HOST, self.http_port, timeout=REQUEST_TIMEOUT_SECONDS)) as connection:
            connection.request("POST" if body else "GET", path, msgspec.json.encode(body) if body else None, headers)
            response = connection.getresponse()
            return response.status, response.read()


@contextmanager
def start_service(data_directory: Path, http_port: int = 0, model: str = DEFAULT_MODEL) -> Iterator[TemporaryService]:
    options = f"--http-port={http_port}", "--mllp-port=0", f"--model={model}"
    with start_subcommand("serve", data_directory, *options) as command:
        ready = next(filter(None, map(_READY.search, command.process.stdout or ())), None)
        if ready is None:
            raise command.build_error()
        with open_service(data_directory, None) as service:
            actor = get_cli_actor()
            role_tokens = {role: create_token(service, actor, f"demo {role}", role, TOKEN_DAYS) for role in ROLES}
        yield TemporaryService(command, int(ready[1]), int(ready[2]), role_tokens)
