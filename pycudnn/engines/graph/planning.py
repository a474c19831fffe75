"""From a graph of operations to plans: heuristics, the handle's settings, and the launch."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

from pycudnn import disk_cache
from pycudnn._ffi import ffi, lib, native
from pycudnn._ffi.status import cudnn_error
from pycudnn.device.base import Launch
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.engines import Answer, Choice, Choices, Plan, Refusal, Target
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.engines.graph.lowering import lower, unique_ids
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.engines.plan import Binding
from pycudnn.errors import CudnnError

_WINOGRAD = {getattr(lib, name) for name in dir(lib) if "_NOTE_WINOGRAD" in name}
_MAX_CANDIDATES = 24
_MAX_KNOBS = 20
_FIRST_RESULTS = 4


def _barred_notes(dtype: str, tf32: bool, winograd: bool, deterministic: bool) -> dict[int, str]:
    """The numerical notes that rule an engine out, each with its reason."""
    barred = {
        lib.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: "accumulates in low precision",
        # The rounding error of its largest element reaches every other in the image.
        lib.CUDNN_NUMERICAL_NOTE_FFT: "uses an FFT",
        lib.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: "rounds its inputs",
    }
    if not winograd:
        barred |= dict.fromkeys(_WINOGRAD, "uses Winograd's method")
    if dtype == "float32" and not tf32:
        # TF32 engines carry this note, and not the one for rounded inputs.
        barred[lib.CUDNN_NUMERICAL_NOTE_TENSOR_CORE] = "needs tf32=True"
    if deterministic:
        barred[lib.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = "is not deterministic"
    return barred


def search(
    graph: OperationGraph,
    target: Target,
    tf32: bool = False,
    winograd: bool = False,
    unnoted: Collection[int] = (),
) -> Choices:
    """cuDNN's engines for one graph, the most promising first.

    Args:
        tf32, winograd: whether engines of these kinds may run.
        unnoted: the numbers of Winograd engines that do not say so.
    """
    # The first port of the first node reads the data.
    dtype = graph.tensors[next(iter(graph.nodes[0].ports.values()))].tensor.dtype
    barred = _barred_notes(dtype, tf32, winograd, target.settings.deterministic)
    return Choices(_Search(graph, target, barred, unnoted).choices(), _MAX_CANDIDATES)


class _Search:
    def __init__(
        self,
        graph: OperationGraph,
        target: Target,
        barred: dict[int, str],
        unnoted: Collection[int],
    ) -> None:
        self._graph, self._target, self._barred, self._unnoted = graph, target, barred, unnoted
        self._gpu: dict[str, object]
        if target.profile:
            self._gpu = {"deviceprop": Descriptor("DEVICEPROP", json_representation=target.profile)}
            self._lowered = Descriptor("OPERATIONGRAPH", ops=lower(graph))
        else:
            self._gpu = {"handle": Typed("HANDLE", target.gpu_queue.native.cudnn, "uintptr_t")}
            self._lowered = Descriptor("OPERATIONGRAPH", ops=lower(graph), **self._gpu)

    def _configurations(self, mode: int) -> Iterator[Descriptor]:
        """The first few, and then all from the start. Each costs 0.1 ms, and one is usually all
        that a call needs.
        """
        for most in (_FIRST_RESULTS, 0):
            heuristics = Descriptor(
                "ENGINEHEUR",
                operation_graph=self._lowered,
                mode=Typed("HEUR_MODE", mode),
                **(self._gpu if self._target.profile else {}),
            )
            yield from heuristics.descriptors("results", "ENGINECFG", most)

    def choices(self) -> Iterator[Choice]:
        seen = set()
        for mode in (lib.CUDNN_HEUR_MODE_A, lib.CUDNN_HEUR_MODE_FALLBACK):
            try:
                for configuration in self._configurations(mode):
                    (engine,) = configuration.descriptors("engine", "ENGINE", 1)
                    notes = engine.notes("behavior_note")
                    compiles = lib.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION in notes
                    if compiles and not self._target.compiles:
                        continue
                    name = _name(engine, configuration)
                    if name in seen:
                        continue
                    seen.add(name)
                    answer = partial(self._answer, configuration, engine, name, compiles)
                    yield Choice(name, answer, fallback=compiles)
            except CudnnError as error:
                yield Choice("", partial(Refusal.of, error))

    def _answer(
        self, configuration: Descriptor, engine: Descriptor, name: str, compiles: bool
    ) -> Answer:
        notes = engine.notes("numerical_note")
        if engine.integer("global_index") in self._unnoted:
            notes.add(lib.CUDNN_NUMERICAL_NOTE_WINOGRAD)
        if faults := notes & self._barred.keys():
            return Refusal(f"an engine {self._barred[min(faults)]}")
        plan = self._compiled(configuration, name) if compiles else self._built(configuration)
        workspace = plan.integer("workspace_size")
        if workspace > self._target.settings.workspace_limit:
            return Refusal("an engine needs more than workspace_limit")
        winograd = bool(notes & _WINOGRAD)
        return Plan(
            partial(_bind, plan, self._graph, self._target.gpu_queue),
            name + ", Winograd" * winograd,
            workspace,
            needs_repair=winograd,
            fused=len(self._graph.nodes) > 1,
        )

    def _built(self, configuration: Descriptor) -> Descriptor:
        return Descriptor("EXECUTION_PLAN", engine_config=configuration, **self._gpu)

    def _compiled(self, configuration: Descriptor, name: str) -> Descriptor:
        """A plan that takes up to a second to compile, and so is kept on disk."""
        key = self._target.platform, self._graph, name
        if kept := disk_cache.read("plan", key):
            with suppress(CudnnError):
                return Descriptor("EXECUTION_PLAN", **self._gpu, json_representation=kept)
        plan = self._built(configuration)
        with suppress(CudnnError):  # Not every engine can write its plans out.
            disk_cache.write("plan", key, plan.text("json_representation"))
        return plan


def _bind(plan: Descriptor, graph: OperationGraph, queue: GpuQueue, bound: Binding) -> Launch:
    given = {name: each.source for name, each in graph.tensors.items() if each.kind != "virtual"}
    count, ids = len(given) + 1, unique_ids(graph)
    arrays = (
        ffi.new("pc_argument[]", [bound[source] for source in (*given.values(), "scratch")]),
        ffi.new("int64_t[]", [ids[name] for name in given]),
        ffi.new("float[]", count),
        ffi.new("uintptr_t[]", count * lib.PC_KEPT_PACKS),
    )
    kept = ffi.new("pc_graph_plan *", (queue.native, plan.address, count, *arrays))
    # A plan may own compiled code, which must outlive the work that is queued.
    needs = plan, arrays, queue.native, queue.cudnn
    owner = queue.gpu.own(0, lambda _: lib.pc_destroy_packs(kept), needs)
    execute, address = native.execute, int(ffi.cast("uintptr_t", kept))

    def launch(pointers: list[int], scalars: tuple[float, ...], _: object = owner) -> None:
        if status := execute(address, pointers, scalars):
            raise cudnn_error(status, "cudnnBackendExecute")

    return launch


def _name(engine: Descriptor, configuration: Descriptor) -> str:
    """An engine's number and the settings of its knobs, which tell its plans apart."""
    knobs = configuration.descriptors("knob_choices", "KNOB_CHOICE", _MAX_KNOBS)
    pairs = sorted((knob.code("knob_type"), knob.integer("knob_value")) for knob in knobs)
    return " ".join([f"engine {engine.integer('global_index')}", *(f"k{k}={v}" for k, v in pairs)])
