import pytest

from tests.services.fieldtest.harness import open_harness


@pytest.fixture(params=["live feed", "old dates"])
def field_test(request, tmp_path):
    with open_harness(tmp_path, clocks_agree=request.param == "live feed") as harness:
        yield harness


@pytest.fixture
def live_field_test(tmp_path):
    with open_harness(tmp_path) as harness:
        yield harness


@pytest.fixture
def each_field_test(tmp_path, migrated_database_url):
    with open_harness(tmp_path, migrated_database_url) as harness:
        yield harness
