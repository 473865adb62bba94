import gc
import os
import shutil
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

from tests.support.deployment import Deployment
from tests.support.fork_server import TEST_LIBRARIES, ForkClient, open_fork_server
from tests.support.inprocess import open_in_process_service
from tests.support.servers import Postgres, Redis, require_available
from tests.support.statement_cache import share_compiled_statements

FORK_SERVER_VARIABLE = "PYTEST_FORK_SERVER"
MEMORY_DIRECTORY = Path("/dev/shm")
MIN_FREE_MEMORY_BYTES = 8 * 2**30
# These run first, so that no xdist worker starts a long file when the others have finished.
SLOW_PATHS = (
    "tests/drill/",
    "tests/end_to_end/",
    "tests/services/cli/",
    "tests/services/console/",
    "tests/services/simulation/",
    "tests/upgrade/",
    "tests/store/",
    "tests/workers/",
    "tests/benchmarks/",
    "tests/support/",
    "tests/tools/",
    "tests/services/fieldtest/test_api_and_cli.py",
    "tests/services/usecases/",
    "tests/services/operations/",
    "tests/services/radiology/",
    "tests/services/terminology/",
    "tests/services/ingest/",
    "tests/model/",
)


def pytest_configure():
    """Keep temporary files in memory if there is room, unless TMPDIR is set. That saves the cost of each fsync."""
    gc.set_threshold(50_000)
    share_compiled_statements()
    if MEMORY_DIRECTORY.is_dir() and shutil.disk_usage(MEMORY_DIRECTORY).free > MIN_FREE_MEMORY_BYTES:
        os.environ.setdefault("TMPDIR", str(MEMORY_DIRECTORY))
        tempfile.tempdir = None


def pytest_xdist_setupnodes(config, specs):
    """Fork the workers from one server, which then forks the processes of all their tests."""
    config.add_cleanup((stack := ExitStack()).close)
    client = stack.enter_context(open_fork_server(TEST_LIBRARIES))
    os.environ[FORK_SERVER_VARIABLE] = client.address
    for spec in specs:
        spec.python = client.build_python_command()


def pytest_collection_finish():
    gc.freeze()  # later collections skip the modules and the test items


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in SLOW_PATHS])


@pytest.fixture(scope="session", autouse=True)
def fork_client():
    address = os.environ.get(FORK_SERVER_VARIABLE)
    with nullcontext(ForkClient(address)) if address else open_fork_server() as client:
        client.fork_evaluation_jobs()
        Deployment.fork_client = client
        yield client


@pytest.fixture(scope="session")
def postgres():
    with require_available(Postgres(durable=False)) as server:
        yield server


@pytest.fixture(scope="module")
def redis():
    """One server for each module, so that no worker consumes another deployment's tasks."""
    with require_available(Redis()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """A new database of each kind. None selects SQLite in the data directory."""
    yield from _provide_database(request, Postgres.create_database)


@pytest.fixture(params=["sqlite", "postgresql"])
def migrated_database_url(request):
    """Like `database_url`, but PostgreSQL's is a copy of a migrated template."""
    yield from _provide_database(request, Postgres.create_migrated_database)


def _provide_database(request, create_database):
    if request.param == "sqlite":
        yield None
    else:
        server = request.getfixturevalue("postgres")
        yield (url := create_database(server))
        server.drop_database(url)  # about 10 MB, which may be in memory


@pytest.fixture
def service(tmp_path):
    """The use cases on a new SQLite database."""
    with open_in_process_service(tmp_path) as instance:
        yield instance


@pytest.fixture
def biliary_service(tmp_path):
    """The use cases on a new SQLite database with the default model. The other fixtures have the paper's."""
    with open_in_process_service(tmp_path, model="biliary") as instance:
        yield instance


@pytest.fixture
def each_service(tmp_path, migrated_database_url):
    """The use cases on a new database of each kind."""
    with open_in_process_service(tmp_path, migrated_database_url) as instance:
        yield instance


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """A running embedded deployment, shared by the tests of a module."""
    with Deployment(tmp_path_factory.mktemp("embedded")) as instance:
        yield instance


@pytest.fixture(scope="module")
def distributed(tmp_path_factory, postgres, redis):
    """A running deployment on PostgreSQL and Redis with one Celery worker, shared by the tests of a module."""
    with Deployment(tmp_path_factory.mktemp("distributed"), postgres.create_migrated_database(), redis.url) as instance:
        yield instance


@pytest.fixture(scope="module", params=["embedded", "distributed"])
def deployment(request):
    return request.getfixturevalue(request.param)
