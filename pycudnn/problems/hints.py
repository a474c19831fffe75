"""The line of an error that names the likely slip. It is worked out only once a call is refused."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

Slips = Mapping[str, str]
"""Words that an option does not take, each with the option's own word for it, or with advice."""

MAX_WORD = 80
"""cuDNN's longest constants are shorter. Comparing a longer string could take very long."""
_CHANNELS_LAST = "If x has its channels last"


def hint(*advice: str) -> str:
    """The end of a message: a line for each piece of advice that is not empty."""
    return "".join(f".\n{line}" for line in advice if line)


def _letters(word: str) -> str:
    return re.sub(r"[-_ ]", "", word).lower()


def meant(word: object, choices: Collection[object], slips: Slips | None) -> str:
    """Advice for a word that is none of the choices, however it is capitalised or joined."""
    if not isinstance(word, str) or len(word) > MAX_WORD:
        return ""
    own = {_letters(each): each for each in choices if isinstance(each, str)}
    known = {_letters(each): advice for each, advice in (slips or {}).items()} | own
    # A constant of cuDNN ends in its value, as CUDNN_ACTIVATION_CLIPPED_RELU does.
    parts = word.split("_")
    endings = ["".join(parts[i:]) for i in range(len(parts))] if parts[0] == "CUDNN" else [word]
    for ending in map(_letters, endings):
        if found := known.get(ending):
            return f"Here it is called {found!r}" if found in choices else found
    # Any looser, and another function would pass for a typing slip, as prelu for relu.
    close = get_close_matches(_letters(word), own, n=1, cutoff=0.9)
    return f"Did you mean {own[close[0]]!r}?" if close else ""


def channels_last(rank: int, batched: bool = True) -> str:
    """Advice for an x whose last axis has the size that its channels should have."""
    axes = (*range(batched), rank - 1, *range(batched, rank - 1))
    return f"{_CHANNELS_LAST}, pass x.transpose{axes}; that copies nothing"


def for_descriptors(message: str) -> str:
    """Where descriptors give the shapes, advice to pass another view of x or w does not fit."""
    refusal, *advice = message.split(".\n")
    kept = [line for line in advice if not re.search(r"\b[xw](\[|\.transpose|\.reshape)", line)]
    if any(line.startswith(_CHANNELS_LAST) for line in advice):
        kept.append(
            f"{_CHANNELS_LAST}, describe it as (N, C, *spatial) with layout='channels_last'"
        )
    return refusal + hint(*kept)
