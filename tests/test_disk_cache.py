"""A cache in any state costs time, and never a wrong result or an exception."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from support import ROOT, output_of, run_python

from pycudnn import disk_cache
from pycudnn.device.cuda import nvrtc

SOURCE = 'extern "C" __global__ void run() {}'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYCUDNN_CACHE", str(tmp_path / "cache"))
    return disk_cache.location()


def cache_command(*words):
    return run_python(ROOT / "pycudnn/__main__.py", "cache", *words, PYTHONSAFEPATH="1")


def test_an_entry_comes_back_under_its_own_key_alone(folder):
    disk_cache.write("plan", ("H200", 1), b"payload")
    assert disk_cache.read("plan", ("H200", 1)) == b"payload"
    assert disk_cache.read("plan", ("H200", 2)) is disk_cache.read("kernel", ("H200", 1)) is None
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


def test_format_1_stays_readable(folder):
    name = "tuning-" + sha256(b"('H200', 'mark')").hexdigest()
    folder.parent.mkdir()
    (folder.parent / "format-1").mkdir(0o700)
    (folder.parent / "format-1" / name).write_bytes(sha256(name.encode() + b"{}").digest() + b"{}")
    assert disk_cache.read("tuning", ("H200", "mark")) == b"{}"


def test_the_variables_move_or_disable_it(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for off in ("off", "0", ""):
        monkeypatch.setenv("PYCUDNN_CACHE", off)
        disk_cache.write("plan", 1, b"payload")
        assert (disk_cache.read("plan", 1), os.listdir()) == (None, [])
    monkeypatch.delenv("PYCUDNN_CACHE")
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("XDG_CACHE_HOME", "/elsewhere")
    assert str(disk_cache.location()) == "/elsewhere/pycudnn/format-1"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert str(disk_cache.location()) == "/home/someone/.cache/pycudnn/format-1"


def test_a_kernel_is_compiled_once_and_again_when_damaged(folder, monkeypatch):
    compile_, compiles = nvrtc._compile, []
    monkeypatch.setattr(nvrtc, "_compile", lambda *given: compiles.append(1) or compile_(*given))
    image = nvrtc.compile_kernel(SOURCE, 90)
    assert (nvrtc.compile_kernel(SOURCE, 90), len(compiles)) == (image, 1)
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    damaged = [b"", whole[:20], whole[:-1], whole + b"\0", whole[:99] + b"?" + whole[100:]]
    for content in damaged:
        file.write_bytes(content)
        assert nvrtc.compile_kernel(SOURCE, 90) == image
        assert file.read_bytes() == whole
    assert nvrtc.compile_kernel(SOURCE, 80) != image
    assert len(compiles) == 2 + len(damaged)


@pytest.mark.parametrize("stranger", ["another entry", "folder", "pipe", "link"])
def test_something_else_in_the_place_of_an_entry(folder, stranger):
    disk_cache.write("plan", 1, b"one")
    (file,) = folder.iterdir()
    moved = file.rename(folder.parent / "moved")
    disk_cache.write("plan", 2, b"two")
    {
        "another entry": lambda: next(folder.iterdir()).rename(file),
        "folder": file.mkdir,
        "pipe": lambda: os.mkfifo(file),
        "link": lambda: file.symlink_to(moved),
    }[stranger]()
    assert disk_cache.read("plan", 1) is None
    disk_cache.write("plan", 1, b"new")
    assert disk_cache.read("plan", 1) == (None if stranger == "folder" else b"new")
    assert moved.read_bytes().endswith(b"one")


def test_a_folder_that_is_not_private_is_not_used(folder, monkeypatch):
    disk_cache.write("kernel", 1, b"code")
    folder.chmod(0o777)
    disk_cache.write("kernel", 2, b"code")
    assert (disk_cache.read("kernel", 1), len(os.listdir(folder))) == (None, 1)
    assert "others can write" in cache_command().stdout
    folder.chmod(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert disk_cache.read("kernel", 1) is None


def test_a_read_only_cache_is_still_read():
    code = """
        import os, tempfile
        from pycudnn import disk_cache
        if os.geteuid() == 0:  # Permissions do not bind root.
            os.setuid(65534)
        with tempfile.TemporaryDirectory() as os.environ["PYCUDNN_CACHE"]:
            disk_cache.write("plan", 1, b"old")
            disk_cache.location().chmod(0o500)
            disk_cache.write("plan", 1, b"new")
            print(disk_cache.read("plan", 1))
    """
    assert output_of(code, TMPDIR="/tmp") == "b'old'\n"


def test_a_file_in_the_place_of_the_folder(folder):
    folder.parent.write_text("mine")
    disk_cache.write("plan", 1, b"payload")
    assert (disk_cache.read("plan", 1), folder.parent.read_text()) == (None, "mine")


def test_a_full_disk_keeps_the_old_entry_and_leaves_no_part(folder):
    """The limit on a file's size makes the kernel cut a write short, as a full disk does."""
    disk_cache.write("plan", 1, b"old")
    code = """
        import resource
        from pycudnn import disk_cache
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))
        disk_cache.write("plan", 1, bytes(100000))
    """
    assert output_of(code) == ""
    assert (disk_cache.read("plan", 1), len(os.listdir(folder))) == (b"old", 1)


def test_a_killed_writer_leaves_the_old_entry(folder):
    disk_cache.write("plan", 1, b"old")
    code = """
        import resource, signal
        from pycudnn import disk_cache
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # It now kills, in the middle of the write.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))
        disk_cache.write("plan", 1, bytes(100000))
    """
    assert run_python(code).returncode == -signal.SIGXFSZ
    assert disk_cache.read("plan", 1) == b"old"
    (part,) = folder.glob("partial-*")
    os.utime(part, (0, 0))
    output_of("from pycudnn import disk_cache; disk_cache.write('plan', 2, b'')")
    assert not part.exists()


def test_eight_processes_race(folder):
    code = """
        import sys
        from pycudnn import disk_cache
        disk_cache.LIMIT, own, hits = 2**21, int(sys.argv[1]), 0
        for turn in range(400):
            key = turn % 50
            disk_cache.write("kernel", key, bytes([key, own]) * 30000)
            for payload in filter(None, [disk_cache.read("kernel", k) for k in (key, key - 1)]):
                assert payload == payload[:2] * 30000 and payload[0] in (key, key - 1)
                hits += 1
            if turn == 40 * own:
                disk_cache.clear()
        print(hits)
    """
    with ThreadPoolExecutor(8) as threads:
        assert min(map(int, threads.map(lambda own: output_of(code, own), range(8)))) > 100
    assert not list(folder.glob("partial-*"))
    assert sum(entry.nbytes for entry in disk_cache.entries()) <= 1.5 * 2**21


def test_it_is_bounded_and_keeps_what_is_in_use(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "LIMIT", 2**19)
    for key in range(200):
        disk_cache.write("kernel", key, bytes(10000))
        assert disk_cache.read("kernel", 0)
        assert sum(entry.nbytes for entry in disk_cache.entries()) <= 2**19
        for file in folder.iterdir():  # A second passes.
            os.utime(file, (0, file.stat().st_mtime - 1))
    assert (disk_cache.read("kernel", 1), bool(disk_cache.read("kernel", 199))) == (None, True)


def test_the_command_shows_and_clears_only_our_entries(folder):
    assert "0 tuning results" in cache_command().stdout
    disk_cache.write("tuning", 1, b"{}")
    (folder / "notes.txt").write_text("mine")
    shown = cache_command().stdout
    assert str(folder) in shown
    assert "1 tuning results, 0 plans, 0 kernels" in shown
    assert cache_command("clear").returncode == 0
    assert os.listdir(folder) == ["notes.txt"]
