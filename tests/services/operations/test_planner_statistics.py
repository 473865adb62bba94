import pytest
from sqlalchemy import make_url

from cholewise_services.operations.purge import PurgePlan
from cholewise_store.database import Database
from cholewise_store.erasure import erase_deleted_rows
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient


@pytest.mark.parametrize("retained_count", [0, 3])
def test_purged_names_leave_pg_stats_under_a_role_that_owns_no_table(tmp_path, postgres, retained_count):
    url, role = postgres.create_database(), f"purger_{retained_count}"
    with open_in_process_service(tmp_path, url) as service:
        purged = [Patient.create(name="PURGEDNAME^ANN").build_registration(complaint="ANKLE") for _ in range(4)]
        service.send(*purged, *(Patient.create().build_registration() for _ in range(retained_count)))

        def read_statistics():
            with service.database.read() as snapshot:
                query = "SELECT s::text FROM pg_stats s WHERE schemaname = 'public'"
                return " ".join(snapshot.connection.exec_driver_sql(query).scalars()).upper()

        with service.database.acquire_write_lock() as connection:
            connection.exec_driver_sql("ANALYZE")
            connection.exec_driver_sql(f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
            connection.exec_driver_sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
        assert "PURGEDNAME" in read_statistics()
        database = Database(make_url(url).set(username=role, password="secret").render_as_string(False))
        assert PurgePlan(database, 0).delete_records("test").patients == 4
        erase_deleted_rows(database, compact=bool(retained_count))
        database.close()
        assert "PURGEDNAME" not in read_statistics()
        assert b"PURGEDNAME".hex().upper() not in read_statistics()
