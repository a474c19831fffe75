"""From a graph of operations to plans: heuristics, the handle's settings, and the launch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from pycudnn import disk_cache, raw
from pycudnn._ffi import ffi, lib, native
from pycudnn._ffi.status import cudnn_error
from pycudnn.device.base import Launch
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.engines import Answer, Choice, Choices, Plan, Refusal, Target
from pycudnn.engines.errata import Erratum
from pycudnn.engines.graph.lowering import lower, unique_ids
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.engines.plan import Binding, rebound
from pycudnn.errors import CudnnError

_WINOGRAD = {
    getattr(raw, f"CUDNN_NUMERICAL_NOTE_WINOGRAD{tile}")
    for tile in ("", "_TILE_4x4", "_TILE_6x6", "_TILE_13x13")
}
_MAKES_GRAPHS = raw.CUDNN_BEHAVIOR_NOTE_SUPPORTS_CUDA_GRAPH_NATIVE_API
_SPLIT_K = raw.CUDNN_KNOB_TYPE_SPLIT_K, raw.CUDNN_KNOB_TYPE_SPLIT_K_SLC
_MAX_CANDIDATES = 24
_MAX_KNOBS = 20
_MAX_NOTES = 64
_FIRST_RESULTS = 4


def _barred_notes(dtype: str, tf32: bool, winograd: bool, deterministic: bool) -> dict[int, str]:
    """The numerical notes that rule an engine out, each with its reason."""
    barred = {
        raw.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: "accumulates in low precision",
        # The rounding error of its largest element reaches every other in the image.
        raw.CUDNN_NUMERICAL_NOTE_FFT: "uses an FFT",
        raw.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: "rounds its inputs",
    }
    if not winograd:
        barred |= dict.fromkeys(_WINOGRAD, "uses Winograd's method")
    if dtype == "float32" and not tf32:
        # TF32 engines carry this note, and not the one for rounded inputs.
        barred[raw.CUDNN_NUMERICAL_NOTE_TENSOR_CORE] = "needs tf32=True"
    if deterministic:
        barred[raw.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = "is not deterministic"
    return barred


def search(
    graph: OperationGraph,
    target: Target,
    tf32: bool = False,
    winograd: bool = False,
    errata: Sequence[Erratum] = (),
    replays: bool = False,
) -> Choices:
    """cuDNN's engines for one graph, the most promising first.

    Args:
        tf32, winograd: whether engines of these kinds may run.
        errata: the faults of single engines that this graph could meet.
        replays: a launch that keeps coming with the same addresses becomes a CUDA graph, where
            its engine can make one.
    """
    # The first port of the first node reads the data.
    dtype = graph.tensors[next(iter(graph.nodes[0].ports.values()))].tensor.dtype
    barred = _barred_notes(dtype, tf32, winograd, target.settings.deterministic)
    return Choices(_Search(graph, target, barred, errata, replays).choices(), _MAX_CANDIDATES)


def first_classic_engine(graph: OperationGraph, target: Target) -> tuple[int, bool] | None:
    """The engine that a deterministic classic call is taken to run, and whether it is noted as
    accumulating in low precision. It is the heuristics' first that has no atomics and no compiling.
    """
    unfiltered = _Search(graph, target, barred={}, errata=(), replays=False)
    for configuration in unfiltered.configurations(raw.CUDNN_HEUR_MODE_A):
        (engine,) = configuration.get("engine", 1)
        notes = engine.get("numerical_note", _MAX_NOTES)
        if not (_compiles(engine) or raw.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC in notes):
            (number,) = engine.get("global_index", 1)
            return number, raw.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION in notes
    return None


def _compiles(engine: raw.BackendDescriptor) -> bool:
    return raw.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION in engine.get("behavior_note", _MAX_NOTES)


class _Search:
    def __init__(
        self,
        graph: OperationGraph,
        target: Target,
        barred: dict[int, str],
        errata: Sequence[Erratum],
        replays: bool,
    ) -> None:
        self._replays = replays
        self._graph, self._target, self._barred, self._errata = graph, target, barred, errata
        self._gpu: dict[str, object]
        if target.profile:
            self._gpu = {
                "deviceprop": raw.BackendDescriptor(
                    "DEVICEPROP", json_representation=target.profile
                )
            }
            self._lowered = raw.BackendDescriptor("OPERATIONGRAPH", ops=lower(graph))
        else:
            self._gpu = {"handle": target.handle}
            self._lowered = raw.BackendDescriptor("OPERATIONGRAPH", ops=lower(graph), **self._gpu)

    def configurations(self, mode: int) -> Iterator[raw.BackendDescriptor]:
        """The first few, and then all from the start. Each costs 0.1 ms, and one is usually all
        that a call needs.
        """
        for most in (_FIRST_RESULTS, None):
            heuristics = raw.BackendDescriptor(
                "ENGINEHEUR",
                operation_graph=self._lowered,
                mode=mode,
                **(self._gpu if self._target.profile else {}),
            )
            yield from heuristics.get("results", most)

    def choices(self) -> Iterator[Choice]:
        seen = set()
        for mode in (raw.CUDNN_HEUR_MODE_A, raw.CUDNN_HEUR_MODE_FALLBACK):
            try:
                for configuration in self.configurations(mode):
                    (engine,) = configuration.get("engine", 1)
                    compiles = _compiles(engine)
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
        self,
        configuration: raw.BackendDescriptor,
        engine: raw.BackendDescriptor,
        name: str,
        compiles: bool,
    ) -> Answer:
        notes = set(engine.get("numerical_note", _MAX_NOTES))
        (number,) = engine.get("global_index", 1)
        for erratum in (each for each in self._errata if each.engine == number):
            if erratum.remedy.startswith("barred"):
                return Refusal(str(erratum))
            notes.add(raw.CUDNN_NUMERICAL_NOTE_WINOGRAD)
        if faults := notes & self._barred.keys():
            return Refusal(f"an engine {self._barred[min(faults)]}")
        plan = self._compiled(configuration, name) if compiles else self._built(configuration)
        workspace = plan.get("workspace_size", 1)[0]
        if workspace > self._target.settings.workspace_limit:
            return Refusal("an engine needs more than workspace_limit")
        winograd, knobs = bool(notes & _WINOGRAD), _knobs(configuration)
        replays = self._replays and _MAKES_GRAPHS in engine.get("behavior_note", _MAX_NOTES)
        return Plan(
            partial(_bind, plan, self._graph, self._target.gpu_queue, replays),
            name + ", Winograd" * winograd,
            workspace,
            needs_repair=winograd,
            fused=len(self._graph.nodes) > 1,
            tensor_cores=raw.CUDNN_NUMERICAL_NOTE_TENSOR_CORE in notes,
            split_k=max(1, *(knobs.get(knob, 1) for knob in _SPLIT_K)),
        )

    def _built(self, configuration: raw.BackendDescriptor) -> raw.BackendDescriptor:
        return raw.BackendDescriptor("EXECUTION_PLAN", engine_config=configuration, **self._gpu)

    def _compiled(self, configuration: raw.BackendDescriptor, name: str) -> raw.BackendDescriptor:
        """A plan that takes up to a second to compile, and so is kept on disk."""
        key = self._target.platform, self._graph, name
        if kept := disk_cache.read("plan", key):
            with suppress(CudnnError):
                return raw.BackendDescriptor(
                    "EXECUTION_PLAN", **self._gpu, json_representation=kept
                )
        plan = self._built(configuration)
        with suppress(CudnnError):  # Not every engine can write its plans out.
            disk_cache.write("plan", key, plan.get("json_representation"))
        return plan


def _bind(
    plan: raw.BackendDescriptor,
    graph: OperationGraph,
    queue: GpuQueue,
    replays: bool,
    bound: Binding,
) -> Launch:
    given = {name: each for name, each in graph.tensors.items() if each.kind != "virtual"}
    count, ids = len(given) + 1, unique_ids(graph)
    bound = rebound(bound, {name: each.source for name, each in given.items()})
    values = [
        {"integer" if each.tensor.dtype == "int32" else "real": bound[name].constant}
        if bound[name].kind == lib.PC_CONSTANT
        else {}
        for name, each in given.items()
    ]
    arrays = (
        ffi.new("pc_argument[]", [bound[name] for name in (*given, "scratch")]),
        ffi.new("int64_t[]", [ids[name] for name in given]),
        ffi.new("pc_value[]", values),
        ffi.new("uintptr_t[]", count * lib.PC_KEPT_PACKS),
    )
    kept = ffi.new("pc_graph_plan *", (queue.native, int(plan), count, *arrays, replays))
    # A plan may own compiled code, which must outlive the work that is queued.
    needs = plan, arrays, queue.native, queue.cudnn
    owner = queue.gpu.own(0, lambda _: lib.pc_destroy_packs(kept), needs)
    execute, address = native.execute, int(ffi.cast("uintptr_t", kept))

    def launch(pointers: list[int], scalars: tuple[float, ...], _: object = owner) -> None:
        if status := execute(address, pointers, scalars):
            raise cudnn_error(status, "cudnnBackendExecute")

    return launch


def _knobs(configuration: raw.BackendDescriptor) -> dict[int, int]:
    choices = configuration.get("knob_choices", _MAX_KNOBS)
    return {each.get("knob_type", 1)[0]: each.get("knob_value", 1)[0] for each in choices}


def _name(engine: raw.BackendDescriptor, configuration: raw.BackendDescriptor) -> str:
    """An engine's number and the settings of its knobs, which tell its plans apart."""
    (index,) = engine.get("global_index", 1)
    knobs = sorted(_knobs(configuration).items())
    return " ".join([f"engine {index}", *(f"k{k}={v}" for k, v in knobs)])
