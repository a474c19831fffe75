"""Looks at the edges of a capture on the cpu, and replays it in any order that they allow."""

import numpy as np


class Edges:
    """Make it as the last line of a capture. Calls are numbered as they were recorded."""

    def __init__(self, cpu):
        self._nodes = list(cpu._runner.queue.nodes)
        self.parents = [parents for _, parents in self._nodes]
        self.ancestors = []
        for parents in self.parents:
            self.ancestors.append(parents.union(*(self.ancestors[each] for each in parents)))

    def replay(self, seed=None):
        """At random, or with no seed always the latest call that is ready."""
        rng, done = np.random.default_rng(seed), set()
        while len(done) < len(self._nodes):
            ready = [n for n, before in enumerate(self.parents) if n not in done and before <= done]
            done.add(chosen := ready[-1] if seed is None else int(rng.choice(ready)))
            self._nodes[chosen][0]()


def own_bytes(graph):
    """The memory that a graph holds for what was allocated in its capture."""
    return sum(block.size for block in graph._held[1])
