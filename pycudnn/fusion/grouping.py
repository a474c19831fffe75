"""Gathers elementwise calls into chains.

Such a call waits, and other calls go ahead of it, until one comes that depends on it through
memory. A waiting call hands its result to a later one in a register, if that reads the very same
view or a broadcast of it. Results that nothing else reads are never stored.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import count

from pycudnn.fusion.chain import Link, joined
from pycudnn.fusion.nodes import Aliasing, Node, is_same, repeats
from pycudnn.problems.tensor import Shape
from pycudnn.runner.composition import Value

# A thread holds packs of every input in registers, and the time to compile grows with the links.
_MAX_INPUTS = 12
_MAX_LINKS = 40


def _grid(node: Node) -> tuple[Shape, Shape]:
    """One kernel writes results of one shape, whose axes lie in one order."""
    return node.result.tensor.shape, node.result.tensor.order


def _can_follow(first: Node, second: Node, aliasing: Aliasing) -> bool:
    """Whether `second` may run in the same pass over memory as `first`."""
    if not (first.fresh or second.fresh or _grid(first) == _grid(second)):
        return False  # Only one kernel of a group may overwrite what its others read.
    reads_well = all(
        repeats(read, first.result) or not aliasing.meet(read, first.result)
        for read in second.reads.values()
    )
    return reads_well and all(
        is_same(value, second.result) or not aliasing.meet(value, second.result)
        for value in first.touches
    )


def _is_too_large(group: Sequence[Node]) -> bool:
    made = {node.result.start.name for node in group if node.fresh}
    inputs = {read for node in group for read in node.reads.values() if read.start.name not in made}
    return len(group) > _MAX_LINKS or len(inputs) > _MAX_INPUTS


def _kernel(group: Sequence[Node], stored: Collection[Node], written: Sequence[Node]) -> Node:
    """Writes some of the stored results, and computes again whatever they are made of."""
    links: dict[Node, Link] = {}
    inputs: dict[Value, str] = {}

    def source(value: Value, reader: Node) -> str:
        earlier = group[: group.index(reader)]
        writer = next((node for node in earlier[::-1] if repeats(value, node.result)), None)
        return link(writer).variable if writer else inputs.setdefault(value, f"in{len(inputs)}")

    def link(node: Node) -> Link:
        if node not in links:
            assert node.formula
            operands = {name: source(value, node) for name, value in node.reads.items()}
            links[node] = Link(node, node.formula, f"v{len(links)}", operands, node in stored)
        return links[node]

    results = list(map(link, written))
    if len(links) == 1:  # The operation's own kernel serves its other calls too.
        return written[0]
    return joined(list(links.values()), {name: value for value, name in inputs.items()}, results)


def _kernels(group: Sequence[Node], wanted: Collection[str]) -> Iterator[Node]:
    """`wanted` has the storages that something touches after the group."""
    stored = [
        node
        for place, node in enumerate(group)
        if node.result.start.name in wanted
        and not any(is_same(node.result, later.result) for later in group[place + 1 :])
    ]
    in_place = {_grid(node) for node in group if not node.fresh}
    for grid in sorted(dict.fromkeys(map(_grid, stored)), key=in_place.__contains__):
        yield _kernel(group, stored, [node for node in stored if _grid(node) == grid])


def grouped(nodes: Sequence[Node], visible: Collection[str], aliasing: Aliasing) -> list[Node]:
    """The launches that do what the nodes would in turn, to the storages that the user sees."""
    places = dict(zip(nodes, count()))
    last_use = {value.start.name: places[node] for node in nodes for value in node.touches}
    launches: list[Node] = []
    waiting: list[Node] = []

    def release(length: int) -> None:
        if group := waiting[:length]:
            later = {name for name, place in last_use.items() if place > places[group[-1]]}
            launches.extend(_kernels(group, {*visible, *later}))
            del waiting[:length]

    for node in nodes:
        blocks = [
            not _can_follow(each, node, aliasing) if node.formula else aliasing.depend(each, node)
            for each in waiting
        ]
        release(max((place + 1 for place, blocked in enumerate(blocks) if blocked), default=0))
        while node.formula and waiting and _is_too_large([*waiting, node]):
            # A write in place tends to end a piece of work, such as one parameter's update.
            ends = (place + 1 for place, each in enumerate(waiting) if not each.fresh)
            release(max(ends, default=len(waiting)))
        (waiting if node.formula else launches).append(node)
    release(len(waiting))
    return launches
