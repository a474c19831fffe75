"""`activation(conv(x, w) * gain + bias + residual)`, with a gain for each output channel."""

from dataclasses import replace

from pycudnn.engines import Answer, Refusal, Target
from pycudnn.engines.graph import epilogue
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.engines.graph.planning import search
from pycudnn.ops.convolution import CONV, cudnn, graph, pieces
from pycudnn.ops.convolution.problem import Convolution
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.runner.trial import Probe, on_trial


def _without_gain(problem: Problem[Convolution]) -> Problem[Convolution]:
    return replace(problem, inputs={name: problem[name] for name in "xw"})


def _pays(conv: Problem[Convolution], target: Target) -> bool:
    """cuDNN's compiled kernels are fast only on tensor cores, with whole vectors of channels."""
    geometry, w = conv.params, conv["w"]
    suited = w.dtype in HALVES and cudnn.layout(conv) == "channels_last" and geometry.groups == 1
    usual = CONV.running(conv) is CONV and not CONV.prefers(conv, target.settings)
    whole_vectors = not any(channels % 8 for channels in w.shape[:2])
    return target.compiles and suited and usual and whole_vectors and not geometry.algorithm


def _graph(problem: Problem[Convolution], target: Target) -> Answer:
    conv, gain = _without_gain(problem), cudnn.laid_out(problem, "gain")
    if not _pays(conv, target) or (conv.has_epilogue and not epilogue.fuses(conv)):
        return Refusal("one graph would not pay")
    if pieces.parts_needed(conv, target) > 1:
        return Refusal("a sum is too long for tensor cores")
    conformed = cudnn.conform(
        conv, target, even=False, scales=False, mixes=False, fuses=True, max_batch=INT_LIMIT
    )
    if not isinstance(conformed, Problem) or problem.with_stand_ins({"gain": gain}) != problem:
        return Refusal("an operand would have to be copied")
    output = cudnn.laid_out(conv, "y")

    def scaled(nodes: OperationGraph, result: str) -> None:
        graph.add_product(conformed, nodes, product := nodes.virtual(output))
        nodes.add(
            "POINTWISE", {"x": product, "b": nodes.array("gain", gain), "y": result}, mode="MUL"
        )

    addends = {name: cudnn.laid_out(conv, name) for name in conv.addends if name in conv.tensors}
    # Engine 0 sums directly, which is far slower than any plain kernel with a second pass.
    return graph.without_engine(
        0, search(epilogue.with_epilogue(scaled, conv, addends, output), target)
    )


GAINED_CONV = replace(
    CONV,
    inputs=("x", "w", "gain", "bias", "residual"),
    engines={"graph": on_trial(_graph, lambda *_: Probe("x", per_kernel=True))},
    recipe=lambda _: None,
    prefers=lambda *_: None,
)
