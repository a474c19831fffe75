"""The table of errata in docs/architecture.md. Run this file to write it there anew."""

import re
from pathlib import Path

from pycudnn._ffi.loader import dotted
from pycudnn.engines.errata import ERRATA

PAGE = Path(__file__).parents[2] / "docs/architecture.md"
HEAD = "| operation | engine | cuDNN | GPUs | symptom | it is |\n|---|---|---|---|---|---|\n"


def _versions(erratum):
    limits = [
        erratum.since > (9,) and f"from {dotted(erratum.since)}",
        erratum.fixed and f"before {dotted(erratum.fixed)}",
        erratum.cublas_fixed and f"with cuBLASLt before {dotted(erratum.cublas_fixed)}",
    ]
    return ", ".join(filter(None, limits)) or "all"


def _gpus(capabilities):
    """A whole generation is written as 8.x."""
    if capabilities is None:
        return "all"
    whole = {n // 10 for n in capabilities if n % 10 == 9 and n - 9 in capabilities}
    names = (f"{n // 10}.{'x' if n // 10 in whole else n % 10}" for n in capabilities)
    return ", ".join(dict.fromkeys(names))


def _row(erratum):
    cells = (
        "; ".join([erratum.operation, *erratum.traits]),
        "all" if erratum.engine is None else str(erratum.engine),
        _versions(erratum),
        _gpus(erratum.gpus),
        erratum.symptom,
        erratum.remedy,
    )
    return f"| {' | '.join(cells)} |\n"


def table():
    return HEAD + "".join(map(_row, ERRATA))


if __name__ == "__main__":
    PAGE.write_text(re.sub(rf"{re.escape(HEAD)}(\|.*\n)*", table(), PAGE.read_text()))
