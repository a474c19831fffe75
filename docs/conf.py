"""The site: README.md, the pages beside this file, and the reference, made from the docstrings."""

import inspect
import re
import sys
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util.typing import stringify_annotation

import pycudnn
from pycudnn.problems.dtype_like import DTypeLike

ROOT = Path(__file__).parents[1]

project, release = "pycudnn", pycudnn.__version__
root_doc, include_patterns = "README", ["README.md", "docs/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "pycudnn", False
myst_heading_anchors = 4
default_role = "py:obj"
add_module_names = False
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
maximum_signature_line_length = 100
python_display_short_literal_types = True
toc_object_entries_show_parents = "hide"
napoleon_use_ivar = True
napoleon_use_rtype = False


def public(kind: type) -> list[str]:
    return [name for name in vars(kind) if not name.startswith("_")]


def section(title: str, directives: list[str], module: str = "pycudnn") -> str:
    body = "\n\n".join([f".. currentmodule:: {module}", *directives])
    return f"\n## {title}\n\n```{{eval-rst}}\n{body}\n```\n"


def directive(name: str) -> str:
    value = getattr(pycudnn, name)
    if not isinstance(value, type):
        return f".. autofunction:: {name}"
    own = [base for base in value.__mro__ if base.__module__.startswith("pycudnn")]
    fields = value._fields if issubclass(value, tuple) else ()  # The docstring tells of these.
    bases = own[:1] if value is pycudnn.Cudnn else own  # Its mixins have sections of their own.
    members = dict.fromkeys(m for base in bases for m in public(base) if m not in fields)
    options = f"\n   :members: {', '.join(members)}" * bool(members)
    return f".. autoclass:: {name}{options}" + "\n   :show-inheritance:" * issubclass(
        value, Exception
    )


def reference() -> str:
    """The handle, each family of operations under its module's first sentence, and the rest."""
    text = section("The handle", [directive("Cudnn")])
    for family in filter(public, pycudnn.Cudnn.__mro__[1:]):
        title = sys.modules[family.__module__].__doc__.split(".")[0]
        text += section(title, [f".. automethod:: Cudnn.{name}" for name in public(family)])
    others = [name for name in pycudnn.__all__ if name != "Cudnn"]
    for title, ending in (("Descriptors", "Descriptor"), ("Errors", "Error"), ("Other names", "")):
        text += section(title, [directive(name) for name in others if name.endswith(ending)])
        others = [name for name in others if not name.endswith(ending)]
    return text


def complete_page(app: Sphinx, page: str, source: list[str]) -> None:
    """Adds what only the site needs, so that the pages stay plain Markdown."""
    folder = (ROOT / page).parent
    source[0] = re.sub(  # A site has no page for a folder.
        r"\[([^\]]+)\]\(([\w./]+)\)",
        lambda link: link[1] if (folder / link[2]).is_dir() else link[0],
        source[0],
    )
    if page == "README":
        pages = "\n".join(re.findall(r"^\| \[[^\]]+\]\((docs/\w+)\.md\)", source[0], re.M))
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{pages}\n```\n"
    elif page == "docs/reference":
        source[0] += reference()
    elif page == "docs/raw":
        names = [name for name, _ in inspect.getmembers(pycudnn.raw, inspect.isfunction)]
        source[0] += section("Functions", [f".. autofunction:: {n}" for n in names], "pycudnn.raw")


def escape(app: Sphinx, kind: str, name: str, value: object, _: object, lines: list[str]) -> None:
    """The star of a C prototype, or of a shape such as (N, C, *spatial), starts no emphasis."""
    if name.startswith("pycudnn.raw."):
        lines[:] = [".. code-block:: text", "", *(f"   {line}" for line in lines)]
    else:
        lines[:] = [re.sub(r"\*(spatial|size)", r"\\*\1", line) for line in lines]


def shorten(app: Sphinx, *arguments: str | None) -> tuple[str | None, ...]:
    """Puts back the name of an alias that would list every dtype in each signature."""
    spelled = stringify_annotation(DTypeLike, "smart", short_literals=True)
    return tuple(each and each.replace(spelled, "DTypeLike") for each in arguments[-2:])


def setup(app: Sphinx) -> None:
    app.connect("source-read", complete_page)
    app.connect("autodoc-process-docstring", escape)
    app.connect("autodoc-process-signature", shorten)
