"""Draws cases of one family until one fails, and shrinks that."""

from hypothesis import HealthCheck, Phase, given, seed, settings

from differential.cases import cases
from differential.judge import check


def search(family, number, count, device=0, shrink=True, checking=check):
    """Checks `count` cases of the seed `number`. A failure carries its smallest case as a note."""

    @seed(number)
    @settings(
        max_examples=count,
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[Phase.generate, *[Phase.shrink] * shrink],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases(family))
    def holds(case):
        try:
            checking(case, device)
        except Exception as error:
            error.add_note(f"\n{case}\n")
            raise

    holds()
