"""Our declarations, held against the installed headers by the C compiler."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from raw_stub import stub
from support import ROOT

from pycudnn._ffi import declarations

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
    # CUDA 13's drivers keep these two, and its header does not.
    for kept in ("cuStreamGetCaptureInfo_v2", "cuStreamUpdateCaptureDependencies"):
        if not re.search(rf"\b{kept}\b", text):
            ours = re.sub(rf"int {kept}[^;]*;", "", ours)
    return compile_c(include + assertions(ours, text), folder, *flags, "-fsyntax-only")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("driver.h", "cuda.h"), ("nvrtc.h", "nvrtc.h"), ("cublaslt.h", "cublasLt.h")],
)
def test_declarations_match_the_installed_header(ours, theirs, tmp_path):
    compiled = compare((ROOT / "pycudnn/_ffi" / ours).read_text(), theirs, tmp_path)
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize(
    "wrong",
    [
        "enum { CUDA_ERROR_NOT_READY = 3 };",
        "int cuStreamQuery(int stream);",
        "int cuStreamCreate(int *stream, unsigned flags);",
    ],
)
def test_a_wrong_declaration_is_noticed(wrong, tmp_path):
    assert "static assertion failed" in compare(wrong, "cuda.h", tmp_path).stderr


DECLARED_VERSION = 9, 29


def cudnn_differences(folder):
    """All that cuDNN's headers have and ours lack or spell otherwise, and the reverse.

    An older cuDNN may lack what we declare, and count fewer members in its enumerations.
    """
    path = header("cudnn.h")
    include, flag = f'#include "{path}"\n', f"-I{path.parent}"
    text = compile_c(include, folder, flag, "-E", "-P", "-dD").stdout
    macros = dict(re.findall(r"^#define (CUDNN_\w+) +(\S.*)", text, re.M))
    older = (int(macros["CUDNN_MAJOR"]), int(macros["CUDNN_MINOR"])) < DECLARED_VERSION
    text, ours = re.sub(r"^#.*", "", text, flags=re.M), declarations.text()

    def names(source):
        found = dict.fromkeys(re.findall(r"\b(cudnn\w+)\s*\(", source))
        found |= dict.fromkeys(re.findall(r"\b(cudnn\w+_t)\b", source))
        for body, kind in re.findall(r"typedef enum \{([^}]*)\} (cudnn\w+)", source):
            found |= dict.fromkeys(re.findall(r"(?:^|,)\s*(\w+)", body), kind)
        for body, kind in re.findall(r"typedef struct \w* ?\{([^}]*)\} (cudnn\w+)", source):
            found[kind] = re.findall(r"(\w+)(?:\[\d+\])?;", body)
        return found

    # The other macros describe the headers themselves, and not the library that gets loaded.
    of_the_build = "MAJOR|MINOR|PATCH|VERSION$|DEPRECATED"
    real = names(text) | {name: None for name in macros if not re.search(of_the_build, name)}
    declared = names(ours) | dict.fromkeys(re.findall(r"#define (\w+)", ours))
    faults = [f"{name} is missing" for name in real.keys() - declared.keys()]
    faults += [f"{name} is not cuDNN's" for name in declared.keys() - real.keys() if not older]
    faults += [f"{n} differs" for n in real.keys() & declared.keys() if real[n] != declared[n]]

    lines = []
    for name, value in re.findall(r"(CUDNN_\w+)(?: =)? (-?\d[\d.e-]*)", ours):
        if name in real and not (older and re.search("_COUNTS?$", name)):
            lines.append(f'_Static_assert({name} == {value}, "{name}");')
    for body, kind in re.findall(r"typedef struct (\{[^}]*\}) (\w+);", ours):
        for field in declarations.structures.__wrapped__()[kind] if kind in real else ():
            same = f"__typeof__((({kind} *)0)->{field.name})"
            ours_too = f"__typeof__(((struct {body} *)0)->{field.name})"
            name = f"{kind}_{field.name}"
            lines.append(f"extern {same} {name}; extern {ours_too} {name};")
    for name in filter(real.__contains__, declarations.functions()):
        prototype = declarations.Prototype(name)
        # C refuses a second prototype whose types are not those of the first.
        listed = ", ".join(parameter.c for parameter in prototype.parameters)
        lines.append(f"{prototype.returns}{name}({listed or 'void'});")
    compiled = compile_c(include + "\n".join(lines), folder, flag, "-fsyntax-only")
    return faults + [compiled.stderr] * bool(compiled.returncode)


def test_all_of_cudnn_is_declared_as_its_headers_have_it(tmp_path):
    assert cudnn_differences(tmp_path) == []


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("cudnnStatus_t cudnnOpsVersionCheck(void);", "", "cudnnOpsVersionCheck is missing"),
        ("CUDNN_DATA_HALF = 2,", "", "CUDNN_DATA_HALF is missing"),
        ("CUDNN_DATA_HALF = 2,", "CUDNN_DATA_HALF = 3,", "CUDNN_DATA_HALF"),
        ("#define CUDNN_DIM_MAX 8", "", "CUDNN_DIM_MAX is missing"),
        ("K 1e-5", "K 1e-4", "CUDNN_LRN_MIN_K"),
        ("double swish_beta", "float swish_beta", "cudnnSetActivationDescriptorSwishBeta"),
        ("const void *valuePtr", "void *valuePtr", "cudnnSetTensor"),
        ("int64_t numerator;", "int32_t numerator;", "cudnnFraction_t_numerator"),
        ("int64_t numerator;", "", "cudnnFraction_t differs"),
    ],
)
def test_a_missing_or_wrong_part_of_cudnn_is_noticed(right, wrong, named, tmp_path, monkeypatch):
    spoiled = declarations.text().replace(right, wrong)
    monkeypatch.setattr(declarations, "text", lambda: spoiled)
    assert named in "\n".join(cudnn_differences(tmp_path))


def test_the_stub_is_current():
    assert (ROOT / "pycudnn/raw/__init__.pyi").read_text() == stub()


def test_the_source_has_no_ctypes():
    assert not [path for path in ROOT.glob("pycudnn/**/*.py") if "ctypes" in path.read_text()]
