"""The frame of the four ways to run a problem. Each family's own part of them is in ops/."""

from pycudnn.engines.answers import Answer, Choice, Choices, Engine, Refusal, Rewrite, Split
from pycudnn.engines.plan import Plan
from pycudnn.engines.target import Settings, Target

__all__ = [
    "Answer",
    "Choice",
    "Choices",
    "Engine",
    "Plan",
    "Refusal",
    "Rewrite",
    "Settings",
    "Split",
    "Target",
]
