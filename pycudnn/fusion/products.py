"""Folds the pointwise calls that follow a convolution or a matmul into its epilogue.

Only `activation(product * gain + bias + residual)` is folded, or a part of it. cuDNN plans other
patterns too, and gets some of them wrong.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from pycudnn.engines import Target
from pycudnn.errors import CudnnError
from pycudnn.fusion.gained_conv import GAINED_CONV
from pycudnn.fusion.grouping import grouped
from pycudnn.fusion.nodes import Aliasing, Node, is_same
from pycudnn.ops.activation import ACTIVATION
from pycudnn.ops.convolution import CONV
from pycudnn.ops.matmul import MATMUL
from pycudnn.ops.pointwise import FORWARD as POINTWISE
from pycudnn.problems.dtypes import FLOATS
from pycudnn.runner.choosing import Chosen
from pycudnn.runner.composition import Value, choose_step

_CHANNEL_AXES = {CONV: 1, GAINED_CONV: 1, MATMUL: -1}


def _shown(product: Node) -> Value:
    """Its result, without the axes that its check adds."""
    result = product.result
    return result.view(result.tensor.reshaped(product.problem.shown_shapes[0]))


def _with_operand(product: Node, function: str, operand: Value) -> Node | None:
    problem, shown = product.problem, _shown(product).tensor
    output, channels = problem.output, _CHANNEL_AXES[product.op] % problem.output.rank
    spread = operand.tensor.broadcast(shown.shape).reshaped(output.shape)
    row = tuple(size if axis == channels else 1 for axis, size in enumerate(output.shape))
    moving = {a for a, size in enumerate(output.shape) if size > 1 and spread.strides[a]}
    per_channel = moving <= {channels} and operand.tensor.size == row[channels]
    op, tensors = product.op, problem.tensors
    if function == "multiply" and per_channel and op is CONV and problem.is_plain:
        name, op = "gain", GAINED_CONV
        problem = replace(problem, inputs={**problem.inputs, name: operand.tensor.reshaped(row)})
    elif function == "add" and per_channel and "bias" not in tensors:
        problem = problem.with_tensors({(name := "bias"): operand.tensor.reshaped(row)})
    elif function == "add" and operand.tensor.places_like(shown) and "residual" not in tensors:
        problem = problem.with_tensors({(name := "residual"): spread})
    else:
        return None
    return replace(product, op=op, problem=problem, starts={**product.starts, name: operand.start})


def _folded(product: Node, link: Node) -> Node | None:
    """The product with one more call in its epilogue, if that has a place for it."""
    shown, result, plain = _shown(product), link.result, link.problem.is_plain
    others = [value for value in link.reads.values() if not is_same(value, shown)]
    alike = result.tensor.places_like(shown.tensor) and result.tensor.dtype == shown.tensor.dtype
    if product.problem.activation or not (plain and alike and len(others) == len(link.reads) - 1):
        return None
    longer = None
    if link.op is ACTIVATION and isinstance(coef := link.scalars["coef"], float):
        problem = replace(product.problem, activation=(link.problem.params.mode, coef))
        longer = replace(product, problem=problem, scalars={**product.scalars, "coef": coef})
    elif link.op is POINTWISE and len(others) == 1 and others[0].start.name != shown.start.name:
        longer = _with_operand(product, link.problem.params.op, others[0])
    if longer is None:
        return None
    name, output = product.problem.output_name, product.problem.output
    problem = longer.problem.with_tensors(
        {name: replace(output, alignment=result.tensor.alignment)}
    )
    starts, parts = {**longer.starts, name: result.start}, (*(product.parts or [product]), link)
    return replace(longer, problem=problem, starts=starts, fresh=link.fresh, parts=parts)


def _spoils_itself(product: Node, aliasing: Aliasing) -> bool:
    return any(
        aliasing.meet(value, product.result)
        and not (name == "residual" and is_same(value, product.result))
        for name, value in product.reads.items()
    )


def _with_epilogue(
    nodes: list[Node], product: Node, visible: Collection[str], aliasing: Aliasing
) -> list[Node]:
    """The product takes the place of the last call that it takes in."""
    changed = nodes
    while product.fresh and (name := product.result.start.name) not in visible:
        start = changed.index(product)
        later = changed[start + 1 :]
        users = [node for node in later if any(v.start.name == name for v in node.touches)]
        longer = _folded(product, users[0]) if len(users) == 1 and users[0].formula else None
        between = later[: later.index(users[0])] if longer else []
        in_order = not any(aliasing.depend(product, node) for node in between)
        if not (longer and in_order) or _spoils_itself(longer, aliasing):
            # Where a chain follows anyway, it can do all of the work at no more cost.
            return nodes if all(user.formula for user in users) else changed
        changed = [*changed[:start], *between, longer, *later[len(between) + 1 :]]
        product = longer
    return changed


def with_epilogues(
    nodes: Sequence[Node], visible: Collection[str], aliasing: Aliasing
) -> list[Node]:
    changed = list(nodes)
    for node in nodes:
        problem = node.problem
        if (
            node.op in (CONV, MATMUL)
            and problem.scaling == "none"
            and problem.output.dtype in FLOATS
        ):
            changed = _with_epilogue(changed, node, visible, aliasing)
    return changed


def planned(node: Node, target: Target) -> list[tuple[Node, Chosen]]:
    """A node with its plan. A product that no one kernel runs is taken apart again."""
    if not node.parts:
        return [(node, node.chosen or choose_step(node.op, node.problem, target))]
    if target.settings.engine in ("auto", *node.op.engines):
        with suppress(CudnnError):
            chosen = choose_step(node.op, node.problem, target)
            if chosen.plan.fused or chosen.plan.steps == 1:
                return [(node, chosen)]
    apart = grouped(node.parts, [node.result.start.name], Aliasing())
    return [pair for each in apart for pair in planned(each, target)]
