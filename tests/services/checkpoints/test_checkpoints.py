import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest

from cholewise_model.errors import InvalidFileError
from cholewise_services.checkpoints.signing import Checkpoint
from cholewise_services.checkpoints.storage import (
    RETAINED_ROUTINE_COUNT,
    CheckpointMismatchError,
    CheckpointStore,
    format_file_name,
    select_prunable,
)
from cholewise_services.operations.backup import create_backup, restore_backup
from cholewise_services.server.checkpointing import write_checkpoints_periodically
from cholewise_services.usecases.audit import audit_log
from cholewise_services.usecases.audit.verification import verify_audit_log
from cholewise_store.database import Database
from tests.services.checkpoints.tampering import (
    append_events,
    rewrite_audit_log,
    truncate_audit_log,
    verify_with_checkpoints,
)
from tests.support.deployment import wait_until
from tests.support.inprocess import open_in_process_service


def create_store(service, **settings):
    """Return a new checkpoint store with no cached checkpoint, as in a new process."""
    return CheckpointStore(service.database, service.context.data_dir, **settings)


def append_and_sign(service, **settings):
    append_events(service.database, 5)
    return create_store(service, **settings).write_checkpoint()


@pytest.mark.parametrize(
    ("tamper", "expected_error"), [(truncate_audit_log, "is missing"), (rewrite_audit_log, "rewritten")]
)
def test_truncation_and_rewrite_are_detected_and_never_signed(each_service, tamper, expected_error):
    append_and_sign(each_service)
    tamper(each_service.database)
    assert each_service.verify_audit_log().broken is None
    assert expected_error in verify_with_checkpoints(create_store(each_service)).broken
    append_events(each_service.database, 9)
    with pytest.raises(CheckpointMismatchError):
        create_store(each_service).write_checkpoint()
    assert "rewritten" in verify_with_checkpoints(create_store(each_service)).broken


def test_verification_reports_uncovered_events_and_is_audited(service):
    assert "No trusted checkpoint" in service.call(verify_audit_log).notes[0]
    checkpoint = append_and_sign(service)
    append_events(service.database, 3)
    result = service.call(verify_audit_log)
    assert (result.broken, result.covered, result.events) == (None, checkpoint.position, checkpoint.position + 3)
    assert "none covers the last 3" in result.notes[0]
    assert service.call(audit_log.list_events).items[0].action == "audit.verified"


def test_no_checkpoint_is_written_without_new_events(service):
    append_and_sign(service)
    assert create_store(service).write_checkpoint() is None
    assert len(list(create_store(service).directory.iterdir())) == 1


def test_running_store_detects_truncation_after_directory_is_deleted(service):
    running = create_store(service)
    append_events(service.database, 5)
    running.write_checkpoint()
    shutil.rmtree(running.directory)
    truncate_audit_log(service.database)
    with pytest.raises(CheckpointMismatchError):
        running.write_checkpoint()


def test_signed_log_fails_without_its_checkpoints_until_that_is_accepted(each_service, tmp_path):
    append_and_sign(each_service)
    append_and_sign(each_service)
    truncate_audit_log(each_service.database, 3)
    for other_host in (tmp_path / "a", tmp_path / "b"):  # without the directory, the key or the marker beside it
        store = CheckpointStore(each_service.database, other_host)
        with write_checkpoints_periodically(store, 3600):
            assert "they are missing" in verify_with_checkpoints(store).broken
        assert not list(store.directory.iterdir())
    store.start_generation("owner", "the disk was lost")
    result = verify_with_checkpoints(store)
    assert result.broken is None
    assert "the disk was lost (checkpoints of this trail were signed" in result.notes[-1]


def test_rollback_to_before_the_first_signature_is_detected(service):
    append_and_sign(service)
    truncate_audit_log(service.database, 3)
    shutil.rmtree(create_store(service).directory)
    assert "they are missing" in verify_with_checkpoints(create_store(service)).broken


@pytest.mark.parametrize("is_accepted_before", [False, True])
def test_rollback_is_detected_after_the_newest_checkpoints_are_deleted(each_service, is_accepted_before):
    older = append_and_sign(each_service)
    if is_accepted_before:
        create_store(each_service).start_generation("owner", "a failover")
    newest = append_and_sign(each_service)
    truncate_audit_log(each_service.database, newest.position - older.position)
    for file in create_store(each_service).directory.iterdir():
        if file.name != format_file_name(older):
            file.unlink()
    assert f"saw {newest.position} events" in verify_with_checkpoints(create_store(each_service)).broken
    with pytest.raises(CheckpointMismatchError):
        append_and_sign(each_service)
    create_store(each_service).start_generation("owner", "point-in-time recovery")
    assert verify_with_checkpoints(create_store(each_service)).broken is None


def test_checkpoints_replaced_under_another_key_do_not_count(service, tmp_path):
    append_and_sign(service)
    shutil.rmtree(create_store(service).directory)
    create_store(service, key_file=tmp_path / "stranger.key").start_generation("stranger", "nothing to see")
    assert "none is signed by a trusted key" in verify_with_checkpoints(create_store(service)).broken


def test_restore_on_a_new_host_records_the_missing_checkpoints(service, tmp_path):
    create_backup(create_store(service), "owner", tmp_path / "backup.db")
    (tmp_path / "new").mkdir()
    with closing(Database(tmp_path / "new/cholewise.db")) as database:
        restore_backup(CheckpointStore(database, tmp_path / "new"), "owner", tmp_path / "backup.db")
        result = verify_with_checkpoints(CheckpointStore(database, tmp_path / "new"))
    assert (result.broken, result.covered) == (None, result.events)
    assert "without its checkpoints" in result.notes[-1]


def test_checkpoints_are_written_on_entry_periodically_and_on_exit(service):
    def count_uncovered_events():
        result = verify_with_checkpoints(create_store(service))
        return result.events - result.covered

    with write_checkpoints_periodically(create_store(service), 0.02):
        append_events(service.database)
        wait_until(lambda: not count_uncovered_events())
    append_events(service.database)
    with write_checkpoints_periodically(create_store(service), 3600):
        assert not count_uncovered_events()
        append_events(service.database)
    assert not count_uncovered_events()


def test_mismatch_is_logged_once_and_does_not_stop_the_service(service, capfd):
    append_and_sign(service)
    truncate_audit_log(service.database)
    with write_checkpoints_periodically(create_store(service), 3600):
        append_events(service.database)
    assert capfd.readouterr().err.count("checkpoint.refused") == 1
    assert verify_with_checkpoints(create_store(service)).broken


def test_the_public_key_alone_verifies(service, tmp_path):
    checkpoint = append_and_sign(service)
    (tmp_path / "checkpoint.key").unlink()
    public = (tmp_path / "checkpoint.key.pub").rename(tmp_path / "auditor.pem")
    assert verify_with_checkpoints(create_store(service)).covered == 0
    assert verify_with_checkpoints(create_store(service, public_keys=public)).covered == checkpoint.position
    assert not (tmp_path / "checkpoint.key").exists()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_openssl_key_signs_and_openssl_verifies_documented_payload(service, tmp_path):
    def run_openssl(line):
        subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)

    run_openssl("genpkey -algorithm ed25519 -out own.pem")
    checkpoint = append_and_sign(service, key_file=tmp_path / "own.pem")
    *values, signature = msgspec.json.decode(
        (create_store(service).directory / format_file_name(checkpoint)).read_bytes()
    ).values()
    (tmp_path / "said").write_bytes(b"cholewise audit checkpoint 1\n" + msgspec.json.encode(values))
    (tmp_path / "signature").write_bytes(bytes.fromhex(signature))
    run_openssl("pkeyutl -verify -inkey own.pem -rawin -in said -sigfile signature")


def test_altered_checkpoint_is_detected(service):
    checkpoint = append_and_sign(service)
    rewrite_audit_log(service.database)
    file = create_store(service).directory / format_file_name(checkpoint)
    file.write_text(file.read_text().replace(checkpoint.hash, service.verify_audit_log().hash))
    assert "was altered" in verify_with_checkpoints(create_store(service)).broken


def test_only_trusted_key_starts_a_generation_and_it_is_audited(service, tmp_path):
    append_and_sign(service)
    truncate_audit_log(service.database, 3)
    create_store(service, key_file=tmp_path / "stranger.key").start_generation("stranger", "nothing to see")
    assert verify_with_checkpoints(create_store(service)).broken
    create_store(service).start_generation("owner", "point-in-time recovery")
    result = verify_with_checkpoints(create_store(service))
    assert (result.broken, result.covered) == (None, result.events)
    assert "point-in-time recovery" in result.notes[-1]
    assert service.call(audit_log.list_events, action="checkpoints.restarted").items[0].actor == "owner"


def test_partial_files_do_not_affect_verification(service):
    checkpoint, directory = append_and_sign(service), create_store(service).directory
    content = (directory / format_file_name(checkpoint)).read_bytes()
    for size in (0, 1, len(content) // 2, len(content) - 2):
        (directory / f"torn-{size}.json").write_bytes(content[:size])
    (directory / "zeroes.json").write_bytes(bytes(500))
    assert append_and_sign(service).position == verify_with_checkpoints(create_store(service)).covered
    assert verify_with_checkpoints(create_store(service)).broken is None
    truncate_audit_log(service.database)
    assert verify_with_checkpoints(create_store(service)).broken


def test_databases_sharing_a_directory_are_verified_separately(tmp_path):
    shared = {"directory": tmp_path / "shared", "key_file": tmp_path / "key"}
    with open_in_process_service(tmp_path / "a") as a, open_in_process_service(tmp_path / "b") as b:
        for service in (a, a, b):
            append_and_sign(service, **shared)
        assert [verify_with_checkpoints(create_store(service, **shared)).broken for service in (a, b)] == [None, None]
    shutil.copy(tmp_path / "b/cholewise.db", tmp_path / "a/cholewise.db")
    with open_in_process_service(tmp_path / "a") as swapped:
        assert verify_with_checkpoints(create_store(swapped, **shared)).broken


def test_databases_sharing_only_a_key_are_verified_separately(tmp_path):
    with open_in_process_service(tmp_path / "a") as a, open_in_process_service(tmp_path / "b") as b:
        for service in (a, b, a):
            append_and_sign(service, key_file=tmp_path / "key")
        assert verify_with_checkpoints(create_store(b, key_file=tmp_path / "key")).broken is None


def test_checkpoints_apply_to_copied_or_renamed_database(tmp_path):
    with open_in_process_service(tmp_path / "old") as service:
        append_and_sign(service)
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    with closing(Database(tmp_path / "new/cholewise.db")) as copied:
        rewrite_audit_log(copied)
        assert verify_with_checkpoints(CheckpointStore(copied, tmp_path / "new")).broken
    with closing(Database((tmp_path / "old/cholewise.db").rename(tmp_path / "moved.db"))) as moved:
        assert verify_with_checkpoints(CheckpointStore(moved, tmp_path / "old")).covered
        truncate_audit_log(moved)
        assert verify_with_checkpoints(CheckpointStore(moved, tmp_path / "old")).broken


@pytest.mark.parametrize("separate_settings", [(), ("key_file",), ("key_file", "directory")])
def test_concurrent_stores_work_with_shared_or_separate_keys_and_directories(service, tmp_path, separate_settings):
    services = [
        create_store(service, **{name: tmp_path / f"{name}{n}" for name in separate_settings}) for n in range(3)
    ]

    def write_repeatedly(checkpoints):
        for _ in range(8):
            append_events(service.database)
            checkpoints.write_checkpoint()

    services[0].write_checkpoint()
    for store in services[1:] if separate_settings else ():
        with pytest.raises(CheckpointMismatchError):
            store.write_checkpoint()
        store.start_generation("owner", "another service")
    with ThreadPoolExecutor() as pool:
        list(pool.map(write_repeatedly, services))
    assert all(
        verify_with_checkpoints(store).covered and not verify_with_checkpoints(store).broken for store in services
    )
    truncate_audit_log(service.database, 24)
    assert all(verify_with_checkpoints(store).broken for store in services)


def test_retained_checkpoint_count_is_logarithmic_in_event_count():
    retained, position, rng = [], 0, random.Random(1)
    for _ in range(3000):
        position += rng.randint(1, 5000)
        retained.append(Checkpoint("db", "", 0, "routine", position, "", "", ""))
        for old in select_prunable(retained):
            retained.remove(old)
        assert retained[-1].position == position
        assert len(retained) <= RETAINED_ROUTINE_COUNT + position.bit_length()
    assert retained[0].position <= 5000


def test_the_key_and_the_checkpoints_are_private(service, tmp_path):
    append_and_sign(service)
    created_paths = [*tmp_path.glob("checkpoint*"), *tmp_path.glob("checkpoints/*")]
    assert len(created_paths) == 4
    assert not any(path.stat().st_mode & 0o077 for path in created_paths)


def test_invalid_key_file_prevents_startup(service, tmp_path):
    (tmp_path / "checkpoint.key").write_text("not a key")
    with pytest.raises(InvalidFileError, match="Ed25519"), write_checkpoints_periodically(create_store(service), 3600):
        pass
