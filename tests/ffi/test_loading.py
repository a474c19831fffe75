"""Finding the libraries, each time in a new process and with the real files."""

import os
import pickle
import shutil
from pathlib import Path

import pytest
from absent_gpu import old_cudnn
from support import ROOT, output_of, run_python

import pycudnn
from pycudnn._ffi import lib, loader
from pycudnn._ffi.status import call_cudnn, cudnn_error

COPIED = "libcudnn.so.9", "libcudnn_graph.so.9"
LOAD = """
import sys
import pycudnn
sys.path.append("HELPERS")
import absent_gpu, convolution_passes
from pycudnn._ffi import loader
sys.path[:] = sys.argv[1:]
try:
    loader.nvrtc()
    # Planning opens the parts that hold the engines.
    layer = convolution_passes.Layer((8, 64, 28, 28), (64, 64, 3, 3))
    layer.prepared("forward", "float16", "channels_last", absent_gpu.card(90, engine="graph"))
except pycudnn.LibraryError as error:
    print("LibraryError", error)
else:
    print("loaded", *{line.split()[-1] for line in open("/proc/self/maps") if "/lib" in line})
""".replace("HELPERS", str(ROOT / "tests/helpers"))


def wheels(root, without=(), copied=COPIED):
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


def cudnn_folders(printed):
    """Those from which a process has mapped any file of cuDNN."""
    assert printed.startswith("loaded"), printed
    return {Path(path).parent for path in printed.split() if "/libcudnn" in path}


def archive(folder):
    """The cuDNN in use as NVIDIA's archives have it: files named by the full version, and links."""
    folder.mkdir(parents=True)
    for file in loader.cudnn().path.resolve().parent.glob("libcudnn*.so.9"):
        full = file.name.removesuffix("9") + loader.dotted(loader.cudnn().version)
        (shutil.copy if file.name in COPIED else os.symlink)(file, folder / full)
        (folder / file.name).symlink_to(full)
    return folder


def test_the_same_version_from_an_archive_gives_one_consistent_set(tmp_path):
    twin, ours = archive(tmp_path / "archive/lib"), wheels(tmp_path / "ours")
    (ours / "nvidia/cudnn/include").symlink_to(loader.cudnn().path.parents[1] / "include")
    printed = output_of(LOAD, ours, LD_LIBRARY_PATH=str(twin))
    (graph,) = (path for path in printed.split() if "libcudnn_graph" in path)
    assert Path(graph).parent == twin


@pytest.mark.parametrize("old_first", [False, True])
def test_another_version_on_the_library_path_is_left_alone(tmp_path, old_first):
    """Only the newer of the two has the part engines_tensor_ir."""
    folders = [loader.cudnn().path.parent, old_cudnn() / "nvidia/cudnn/lib"]
    ours, other = folders[::-1] if old_first else folders
    printed = output_of(LOAD, ours.parents[2], wheels(tmp_path), LD_LIBRARY_PATH=str(other))
    assert cudnn_folders(printed) == {ours.resolve()}


class TestThePartThatTheDispatcherDoesNotName:
    NAME = "libcudnn_engines_tensor_ir.so.9"

    @pytest.fixture
    def other(self, tmp_path):
        if not loader.cudnn().path.with_name(self.NAME).exists():
            pytest.skip("this cuDNN has no engines_tensor_ir")
        return wheels(tmp_path / "other", copied=[self.NAME]) / "nvidia/cudnn/lib"

    def test_comes_from_our_copy(self, tmp_path, other):
        printed = output_of(LOAD, wheels(tmp_path / "ours"), LD_LIBRARY_PATH=str(other))
        assert other not in cudnn_folders(printed)
        assert self.NAME in printed

    def test_is_named_when_it_is_missing(self, tmp_path, other):
        printed = output_of(LOAD, wheels(tmp_path / "ours", without=[self.NAME]))
        assert printed.startswith("LibraryError")
        assert self.NAME in printed

    def test_is_refused_from_another_copy_with_both_names(self, tmp_path, other):
        ours = wheels(tmp_path / "ours", without=[self.NAME])
        printed = output_of(LOAD, ours, LD_LIBRARY_PATH=str(other))
        assert all(
            words in printed for words in ("LibraryError", str(ours), f"{other}/{self.NAME}")
        )


def test_nvrtc_is_open_before_cudnn_could_ask_for_it():
    code = "from pycudnn._ffi import loader; loader.cudnn(); print(open('/proc/self/maps').read())"
    assert str(loader.nvrtc().path.resolve()) in output_of(code)


@pytest.mark.parametrize(
    ("variable", "folder"),
    [("CUDNN_PATH", "lib"), ("CUDNN_PATH", ""), ("CONDA_PREFIX", "lib"), ("CUDA_HOME", "lib64")],
)
def test_a_variable_leads_to_a_copy_where_there_is_no_wheel(tmp_path, variable, folder):
    others, named = wheels(tmp_path / "others", ["libcudnn"]), {variable: str(tmp_path / "root")}
    if variable == "CUDA_HOME" and output_of(LOAD, others).startswith("loaded"):
        pytest.skip("this machine has a cuDNN on the system's path, which comes first")
    installed = archive(tmp_path / "root" / folder)
    assert installed in cudnn_folders(output_of(LOAD, others, **named))
    printed = output_of(LOAD, wheels(tmp_path / "wheel"), **named)
    assert installed not in cudnn_folders(printed)


def test_a_jetson_prefers_the_systems_copy(tmp_path):
    system = archive(tmp_path / "system")
    on_a_jetson = LOAD.replace("try:", "loader._JETSON = loader.Path('/')\ntry:")
    printed = output_of(on_a_jetson, wheels(tmp_path / "wheel"), LD_LIBRARY_PATH=str(system))
    assert f"{system}/libcudnn.so.9" in printed
    assert f"{tmp_path}/wheel" not in printed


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
