"""Run the OpenID Connect provider in oidc_provider/ on loopback."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import UnavailableError

DIRECTORY = Path(__file__).with_name("oidc_provider")


@contextmanager
def run_oidc_provider(**config):
    """Start the provider with `config` (see server.js), installing its package first if necessary."""
    if not (shutil.which("node") and shutil.which("npm")):
        raise UnavailableError("node and npm are not on PATH")
    if not (DIRECTORY / "node_modules").exists():
        subprocess.run(["npm", "ci", "--silent", "--ignore-scripts"], cwd=DIRECTORY, check=True)
    command = ["node", "server.js", json.dumps(config)]
    with subprocess.Popen(command, cwd=DIRECTORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert b"listening\n" in process.stdout
        yield
