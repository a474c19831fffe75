"""Our declarations, held against the installed headers by the C compiler."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

STAND_IN = """
#pragma once
#include <stddef.h>
typedef int cuComplex, cuDoubleComplex;
#define __host__
#define __device__
typedef void *cudaStream_t, *cudaGraph_t;
#include <library_types.h>
"""


def header(name):
    found = [path for entry in sys.path for path in Path(entry).glob(f"nvidia/*/include/{name}")]
    assert found, f"no wheel holds {name}; install the cu12 or cu13 extra"
    return found[0]


def compile_c(source, folder, *flags):
    # The wheels' runtime headers do not compile alone, and the others need a few types of them.
    (folder / "library_types.h").write_text(f'#include "{header("library_types.h")}"')
    for name in (
        "cuda_runtime_api",
        "cuda_runtime",
        "driver_types",
        "cuComplex",
        "cuda_fp16",
        "cuda_bf16",
    ):
        (folder / f"{name}.h").write_text(STAND_IN)
    # With -I-, a header's own neighbours do not come before the stand-ins.
    command = ["cc", "-w", "-I-", f"-I{folder}", *flags, "-xc", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def parameters(text):
    listed = [re.sub(r"(\w+)\s*\[\w*\]", r"*\1", each.strip()) for each in text.split(",")]
    return [] if listed == ["void"] else listed


def assertions(ours, theirs):
    """C that compiles only if each constant, field and parameter is as we declare it."""
    ours = re.sub(r"/\*.*?\*/", "", ours, flags=re.S)
    checks = [f"{name} == {value}" for name, value in re.findall(r"(\w+) = (\d+)", ours)]
    lines = []
    for body, name in re.findall(r"typedef struct (\{.*?\}) (\w+);", ours, re.S):
        lines.append(f"struct our_{name} {body};")
        checks.append(f"sizeof(struct our_{name}) == sizeof({name})")
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            checks.append(f"offsetof(struct our_{name}, {field}) == offsetof({name}, {field})")
    for name, listed in re.findall(r"(\w+)\((.*?)\);", ours, re.S):
        real = re.search(rf"\b{name}\s*\((.*?)\)\s*;", theirs, re.S)
        assert real, f"{name} is not declared"
        assert len(parameters(listed)) == len(parameters(real[1])), name
        for place, pair in enumerate(zip(parameters(listed), parameters(real[1]))):
            values = []
            for side, declared in zip("ab", pair):
                values.append(f"{name}_{place}{side}")
                lines.append(f"extern {re.sub(r'[A-Za-z0-9_]+$', values[-1], declared)};")
            a, b = values
            checks.append(f"sizeof {a} == sizeof {b} && IS_REAL({a}) == IS_REAL({b})")
            if "*" in pair[0] and "void" not in pair[0]:
                checks.append(f"sizeof *{a} == sizeof *{b}")
    lines += [f'_Static_assert({check}, "{check}");' for check in checks]
    prelude = "#include <stddef.h>\n#include <stdint.h>\n"
    return prelude + "#define IS_REAL(v) (__builtin_classify_type(v) == 8)\n" + "\n".join(lines)


def compare(ours, name, folder):
    path = header(name)
    include = f'#include "{path}"\n'
    flags = [f"-I{path.parent}"]
    theirs = compile_c(include, folder, *flags, "-E", "-P")
    assert theirs.returncode == 0, theirs.stderr
    # cuda.h renames this one to a version that older drivers lack. Its parameters are the same.
    text = theirs.stdout.replace("cuEventElapsedTime_v2", "cuEventElapsedTime")
    if (
        "cuStreamGetCaptureInfo_v2" not in text
    ):  # CUDA 13's drivers keep it, and its header does not.
        ours = re.sub(r"int cuStreamGetCaptureInfo_v2[^;]*;", "", ours)
    return compile_c(include + assertions(ours, text), folder, *flags, "-fsyntax-only")


CUDNN = [(path.name, "cudnn.h") for path in sorted(ROOT.glob("pycudnn/_ffi/cudnn*.h"))]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("driver.h", "cuda.h"), ("nvrtc.h", "nvrtc.h"), ("cublaslt.h", "cublasLt.h"), *CUDNN],
)
def test_declarations_match_the_installed_header(ours, theirs, tmp_path):
    compiled = compare((ROOT / "pycudnn/_ffi" / ours).read_text(), theirs, tmp_path)
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize(
    "wrong",
    [
        "enum { CUDNN_DATA_HALF = 3 };",
        "int cudnnSetStream(uintptr_t handle, int stream);",
        "int cudnnCreate(int *handle);",
    ],
)
def test_a_wrong_declaration_is_noticed(wrong, tmp_path):
    assert "static assertion failed" in compare(wrong, "cudnn.h", tmp_path).stderr


def test_the_source_has_no_ctypes():
    assert not [path for path in ROOT.glob("pycudnn/**/*.py") if "ctypes" in path.read_text()]
