"""Finding the libraries, each time in a new process and with the real files."""

import pickle
import shutil

import pytest
from support import output_of, run_python

import pycudnn
from pycudnn._ffi import lib, loader
from pycudnn._ffi.status import call_cudnn, cudnn_error

LOAD = """
import sys
import pycudnn
from pycudnn._ffi import loader
sys.path[:] = sys.argv[1:]
try:
    loader.nvrtc()
except pycudnn.LibraryError as error:
    print("LibraryError", error)
else:
    print("loaded", *{line.split()[-1] for line in open("/proc/self/maps") if "/lib" in line})
"""


def wheels(root, without=(), copied=("libcudnn.so.9", "libcudnn_graph.so.9")):
    """Another installation of the libraries in use, mostly of links."""
    for library in (loader.cudnn(), loader.cublaslt(), loader.nvrtc()):
        source = library.path.resolve().parent
        folder = root / "nvidia" / source.parent.name / "lib"
        folder.mkdir(parents=True, exist_ok=True)
        for file in source.glob("*.so*"):
            target = folder / file.name
            if not file.name.startswith(tuple(without)) and not target.exists():
                shutil.copy(file, target) if file.name in copied else target.symlink_to(file)
    return root


def test_import_loads_no_cuda_library():
    maps = output_of("import pycudnn; pycudnn.Cudnn('cpu'); print(open('/proc/self/maps').read())")
    assert "_native" in maps
    assert not [name for name in ("libcuda", "libcudnn", "libnvrtc", "libcublas") if name in maps]


@pytest.mark.parametrize("part", ["graph", "ops", "cnn", "heuristic", "engines_precompiled"])
def test_a_missing_part_is_named(part, tmp_path):
    printed = output_of(LOAD, wheels(tmp_path, without=[f"libcudnn_{part}"]))
    assert printed.startswith("LibraryError")
    assert f"libcudnn_{part}.so.9" in printed


@pytest.mark.parametrize("name", ["libcudnn.so", "libcublasLt.so", "libnvrtc.so"])
def test_a_missing_library_is_named_with_the_fix(name, tmp_path):
    printed = output_of(LOAD, wheels(tmp_path, without=[name]))
    if printed.startswith("loaded"):  # This machine has a copy on the system's path.
        assert [path for path in printed.split() if name in path and "site-packages" not in path]
    else:
        assert all(words in printed for words in (name, str(tmp_path), "pip install '.[cu12]'"))


def test_a_damaged_library_is_named(tmp_path):
    damaged = wheels(tmp_path) / "nvidia/cudnn/lib/libcudnn.so.9"
    damaged.write_text("not a library")
    assert f"LibraryError {damaged} could not be loaded" in output_of(LOAD, tmp_path)


def test_two_copies_on_the_paths_give_one_consistent_set(tmp_path):
    first, second = wheels(tmp_path / "first"), wheels(tmp_path / "second")
    printed = output_of(LOAD, first, second, LD_LIBRARY_PATH=str(second / "nvidia/cudnn/lib"))
    assert f"{first}/nvidia/cudnn/lib/libcudnn_graph.so.9" in printed
    assert str(second) not in printed


def test_a_copy_in_the_process_is_reused(tmp_path):
    first, second = wheels(tmp_path / "first"), wheels(tmp_path / "second")
    printed = output_of(LOAD, first, LD_PRELOAD=str(second / "nvidia/cudnn/lib/libcudnn.so.9"))
    assert f"{second}/nvidia/cudnn/lib/libcudnn_graph.so.9" in printed
    assert str(first) not in printed


def test_parts_of_two_copies_are_refused_with_both_files(tmp_path):
    first, second = wheels(tmp_path / "first"), wheels(tmp_path / "second")
    stray = second / "nvidia/cudnn/lib/libcudnn_graph.so.9"
    printed = output_of(LOAD, first, LD_PRELOAD=str(stray))
    assert all(words in printed for words in ("LibraryError", str(first), str(stray)))


def test_libraries_of_the_other_cuda_are_left_alone(tmp_path):
    other = 25 - loader.cuda_major()
    for folder in (f"cu{other}", "cublas", "cuda_nvrtc"):
        decoys = tmp_path / "other/nvidia" / folder / "lib"
        decoys.mkdir(parents=True)
        for name in ("cudart", "cublasLt", "nvrtc"):
            (decoys / f"lib{name}.so.{other}").write_text("opening this would fail")
    assert output_of(LOAD, tmp_path / "other", wheels(tmp_path / "ours")).startswith("loaded")


def test_no_gpu_is_an_error_that_offers_the_cpu():
    code = "import pycudnn; print(pycudnn.device_count()); pycudnn.Cudnn()"
    finished = run_python(code, CUDA_VISIBLE_DEVICES="")
    assert finished.stdout == "0\n"
    assert "NoDeviceError" in finished.stderr
    assert 'device="cpu"' in finished.stderr


def test_the_report_lists_libraries_and_checks_a_convolution():
    printed = output_of("import runpy; runpy.run_module('pycudnn', run_name='__main__')")
    assert f"{loader.dotted(loader.cudnn().version)}  {loader.cudnn().path}" in printed
    assert str(loader.nvrtc().path) in printed
    place = "GPU 0" if pycudnn.device_count() else "the NumPy reference"
    assert f"a convolution on {place} is right" in printed


def test_a_real_failure_is_typed_and_pickles():
    loader.cudnn()
    with pytest.raises(pycudnn.CudnnError) as caught:
        call_cudnn(lib.cudnnBackendFinalize, 0)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status // 1000, copy.function) == (2, "cudnnBackendFinalize")
    assert str(copy) == str(caught.value)


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (3007, pycudnn.NotSupportedError),
        (4004, pycudnn.OutOfMemoryError),
        (987654, pycudnn.CudnnError),
    ],
)
def test_a_status_gives_its_type(status, kind):
    loader.cudnn()
    error = pickle.loads(pickle.dumps(cudnn_error(status, "f")))
    assert (type(error), error.status) == (kind, status)


def test_every_error_derives_from_one_and_pickles():
    kinds = [getattr(pycudnn, name) for name in pycudnn.__all__ if name.endswith("Error")]
    assert len(kinds) == 7
    for kind in kinds:
        copy = pickle.loads(pickle.dumps(kind("why")))
        assert (type(copy), str(copy), isinstance(copy, pycudnn.Error)) == (kind, "why", True)
    assert issubclass(pycudnn.OutOfMemoryError, MemoryError)
