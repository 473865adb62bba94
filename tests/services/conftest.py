import pytest

from tests.support.api_client import open_api


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("api")) as client:
        yield client


@pytest.fixture(scope="module")
def biliary_api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("biliary"), model="biliary") as client:
        yield client


@pytest.fixture(scope="module")
def silent_api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("silent"), mode="silent") as client:
        yield client


@pytest.fixture(scope="module")
def postgres_api(tmp_path_factory, postgres):
    with open_api(tmp_path_factory.mktemp("postgres"), postgres.create_migrated_database()) as client:
        yield client


@pytest.fixture(params=["api", "postgres_api"])
def each_api(request):
    return request.getfixturevalue(request.param)
