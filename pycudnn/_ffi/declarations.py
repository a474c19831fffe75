"""Reads our declarations of cuDNN, whose marks cudnn_graph.h explains.

build_ffi.py runs this file before the package exists, so it imports nothing of pycudnn.
"""

import re
from functools import cache
from pathlib import Path

HEADERS = ("graph", "ops", "cnn", "adv", "subquadratic_ops", "gnn_ops")


class Parameter:
    """A parameter of a function, or a field of a structure.

    Attributes:
        base: its type without const and the outermost pointer.
        is_pointer: whether it is a pointer or an array.
        selector: what BY names.
        count, written: what its brackets hold before and after a colon.
    """

    def __init__(self, declared: str) -> None:
        declared, bracket, extent = declared.rstrip("]").partition("[")
        self.count, _, self.written = extent.partition(" : ")
        self.selector = declared[3 : declared.index(")")] if declared.startswith("BY(") else ""
        *words, self.name = declared.rpartition(")")[2].replace("*", " * ").split()
        self.marks = {word for word in words if word.isupper()}
        self.is_const = "const" in words
        self.is_pointer = "*" in words or bool(bracket)
        words = [word for word in words if word != "const" and word not in self.marks]
        self.base = " ".join(words[:-1] if words[-1] == "*" else words)

    @property
    def on_device(self) -> bool:
        on_host = self.selector or self.marks & {"FACTOR", "ELEMENT", "ADDRESS"}
        return "DEVICE" in self.marks or (self.base == "void" and not on_host)

    @property
    def c(self) -> str:
        """The declaration in C, with an array as a pointer."""
        return f"{'const ' * self.is_const}{self.base} {'*' * self.is_pointer}{self.name}"

    @property
    def for_cffi(self) -> str:
        """As `c`, except that addresses which Python never follows are integers."""
        if self.on_device or "ADDRESS" in self.marks:
            return f"uintptr_t {self.name}"
        return f"uintptr_t *{self.name}" if self.base == "void *" else self.c


class Prototype:
    def __init__(self, name: str) -> None:
        source = text()
        start = max(source.find(f" {name}("), source.find(f"*{name}("))
        if start < 0:
            raise KeyError(name)
        listed = source[start + len(name) + 2 : source.index(");", start)]
        self.name = name
        self.returns = source[source.rindex("\n", 0, start) + 1 : start + 1]
        self.parameters = list(map(Parameter, _split(listed)))


def _split(listed: str) -> list[str]:
    pieces: list[str] = []
    for piece in listed.split(","):
        if pieces and pieces[-1].count("[") > pieces[-1].count("]"):
            pieces[-1] += "," + piece
        elif piece != "void":
            pieces.append(piece.strip())
    return pieces


@cache
def text() -> str:
    """All the declarations, without the comment that opens each file."""
    files = (Path(__file__).with_name(f"cudnn_{name}.h") for name in HEADERS)
    return "".join(file.read_text().partition("*/")[2] for file in files)


def functions() -> list[str]:
    return re.findall(r"^\w[\w ]* \*?(cudnn\w+)\(", text(), re.MULTILINE)


def objects() -> list[str]:
    """The types of the handle and the descriptors."""
    return re.findall(r"typedef uintptr_t (cudnn\w+);", text())


def is_object(name: str) -> bool:
    return name.startswith("cudnn") and f"typedef uintptr_t {name};" in text()


def enumerations() -> dict[str, dict[str, int]]:
    return {
        name: {member: int(value) for member, value in re.findall(r"(\w+) = (-?\d+)", body)}
        for body, name in re.findall(r"typedef enum \{([^}]*)\} (\w+);", text())
    }


@cache
def structures() -> dict[str, list[Parameter]]:
    return {
        name: [Parameter(field.strip()) for field in body.split(";")[:-1]]
        for body, name in re.findall(r"typedef struct \{([^}]*)\} (\w+);", text())
    }


def plain_c() -> str:
    """The declarations as cffi compiles them: with no marks, and each enumeration an int."""
    types = re.sub(r"^\w[\w ]* \*?cudnn\w+\([^;]*;\n", "", text(), flags=re.MULTILINE)
    types = re.sub(r"typedef enum (\{[^}]*\}) (\w+);", r"enum \1;\ntypedef int \2;", types)
    lines = [re.sub(r"(const )?void \*(?=\w)", "uintptr_t ", types)]
    for each in map(Prototype, functions()):
        listed = ", ".join(parameter.for_cffi for parameter in each.parameters)
        lines.append(f"{each.returns}{each.name}({listed or 'void'});")
    return "\n".join(lines) + "\n"
