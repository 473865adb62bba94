"""A disk that can be filled without affecting the host's filesystem."""

import errno
import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil

TMPFS_SIZE_OPTION = "size=2g"  # an upper limit; memory is allocated on write


class TmpfsDisk:
    description = "a tmpfs of its own, shrunk to what it holds and filled"

    def __init__(self, path):
        self.path = path

    @contextmanager
    def fill_temporarily(self, writers):
        assert self.path.is_mount()
        spare_bytes = 2**20
        while not _run_mount("-o", f"remount,size={shutil.disk_usage(self.path).used + spare_bytes}", self.path):
            spare_bytes *= 2  # the contents grew since they were measured
            assert spare_bytes < 2**28, "the tmpfs cannot be resized"
        filler = self.path / "filler"
        try:
            with filler.open("wb", buffering=0) as file:
                _fill_file(file)
            yield
        finally:
            filler.unlink(missing_ok=True)
            _run_mount("-o", f"remount,{TMPFS_SIZE_OPTION}", self.path)


class FileSizeLimit:
    description = "a file-size limit on the processes that write"

    def __init__(self, path):
        self.path = path

    @contextmanager
    def fill_temporarily(self, writers):
        _set_file_size_limit(writers, "1")
        try:
            yield
        finally:
            _set_file_size_limit(writers, "unlimited")


@contextmanager
def open_disk(path, *, mount=True):
    path.mkdir()
    if not (mount and _run_mount("-t", "tmpfs", "-o", f"{TMPFS_SIZE_OPTION},mode=711", "tmpfs", path)):
        path.chmod(0o711)
        yield FileSizeLimit(path)
        return
    try:
        yield TmpfsDisk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def _run_mount(*arguments):
    return subprocess.run(["mount", *arguments], capture_output=True).returncode == 0


def _fill_file(file):
    try:
        while True:
            file.write(bytes(65536))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def _set_file_size_limit(writers, size):
    """Set the file size limit of `writers` and their children, as each one's user, which needs no privilege."""
    for writer in writers:
        with suppress(psutil.NoSuchProcess):
            for process in (writer, *writer.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    owner = {"user": process.uids().real, "group": process.gids().real}
                    subprocess.run(
                        ["prlimit", f"--pid={process.pid}", f"--fsize={size}:"], capture_output=True, **owner
                    )
