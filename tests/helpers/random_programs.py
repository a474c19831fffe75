"""Seeded programs of calls on buffers, with views, writes in place and dropped temporaries.

Every step is continuous, and maps values from -1 to 1 into that range. So a program may be run
again on what it has left in its arguments, and rounding stays near that of one call.
"""

from math import prod
from typing import NamedTuple

import numpy as np

SIDE = 8
CUBE = (SIDE,) * 4
ARGUMENTS = [CUBE, CUBE, CUBE, (prod(CUBE) + SIDE,)]


class Ref(NamedTuple):
    """A view of one of the program's variables: methods that buffers and ndarrays both have."""

    name: int
    methods: tuple = ()

    def then(self, method, argument):
        return Ref(self.name, (*self.methods, (method, argument)))

    def of(self, variables):
        array = variables[self.name]
        for method, argument in self.methods:
            array = getattr(array, method)(argument)
        return array


class Step(NamedTuple):
    """`variables[name] = dnn.method(*arguments, **options)`. With no method, `del`."""

    name: int | None
    method: str | None = None
    arguments: tuple = ()
    options: tuple = ()


class Drawing:
    """`shadows` has an ndarray for each live variable, which tells shapes and overlaps."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.shadows = {name: np.empty(shape) for name, shape in enumerate(ARGUMENTS)}
        self.steps = []

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, ref):
        return ref.of(self.shadows).shape

    def variable(self):
        """One of rank 4, and most often a recent one."""
        names = list(self.shadows)
        ref = Ref(self.pick(*names[-2:]) if self.chance(0.55) else self.pick(*names))
        if len(self.shape(ref)) == 1:
            start = self.pick(0, 1, SIDE)
            ref = ref.then("__getitem__", slice(start, start + prod(CUBE))).then("reshape", CUBE)
        if self.chance(0.15):
            ref = ref.then("transpose", self.pick((0, 1, 3, 2), (0, 3, 1, 2)))
        return ref

    def window(self, ref, shape):
        """A part of that shape. Axes that the shape lacks are held at an index."""
        sizes, index = self.shape(ref), []
        for size, wanted in zip(sizes, (None,) * (4 - len(shape)) + shape):
            step = 2 if wanted and 2 * wanted <= size and self.chance(0.2) else 1
            start = int(self.rng.integers(size - step * (wanted or 1) + 1))
            index.append(slice(start, start + step * wanted, step) if wanted else start)
        ref = ref if sizes == shape else ref.then("__getitem__", tuple(index))
        return ref.then("__getitem__", np.s_[..., ::-1]) if self.chance(0.04) else ref

    def operand(self, shape=None):
        while True:
            ref = self.variable()
            sizes = self.shape(ref)
            if shape is None:
                halved = self.pick(*range(4)) if self.chance(0.25) else None
                shape = tuple(min(n, SIDE // 2) if a == halved else n for a, n in enumerate(sizes))
            if all(size >= wanted for size, wanted in zip(sizes[-len(shape) :], shape)):
                return self.window(ref, shape)

    def new(self, shape, method, *arguments, **options):
        name = len(ARGUMENTS) + len(self.steps)
        self.steps.append(Step(name, method, arguments, tuple(options.items())))
        self.shadows[name] = np.empty(shape)
        return Ref(name)

    def write(self, out, method, *arguments, **options):
        self.steps.append(Step(None, method, arguments, (*options.items(), ("out", out))))
        return out

    def call(self, shape, method, *arguments, **options):
        """Into a new result, a buffer from `empty`, an operand, or a view of any variable."""
        inputs = [each for each in arguments if isinstance(each, Ref)]
        where = self.pick("new", "new", "new", "new", "empty", "operand", "view", "view")
        if where == "empty":
            out = self.new(shape, "empty", shape, "float32")
            return self.write(out, method, *arguments, **options)
        out = inputs[0] if where == "operand" else self.operand(shape)
        aliases = method in ("pointwise", "activation", "copy")
        target = out.of(self.shadows)
        others = [each.of(self.shadows) for each in inputs if not (aliases and each == out)]
        if where == "new" or any(np.shares_memory(target, other) for other in others):
            return self.new(shape, method, *arguments, **options)
        if self.chance(0.35):
            options |= {"alpha": options.get("alpha", 1.0) / 2, "beta": 0.5}
        return self.write(out, method, *arguments, **options)

    def unary(self):
        shape = self.shape(x := self.operand())
        if self.chance(0.5):
            self.call(shape, "activation", x, self.pick("tanh", "sigmoid", "relu"))
        elif self.chance(0.5):
            self.call(shape, "pointwise", "sin", x)
        else:
            self.call(shape, "copy", x, alpha=self.pick(1.0, -0.75))

    def binary(self):
        shape = self.shape(x := self.operand())
        spread = self.pick(shape, shape, shape, (shape[1], 1, 1), shape[-1:])
        y = self.pick(-0.75, 0.5) if self.chance(0.2) else self.operand(spread)
        op, alpha = self.pick(("add", 0.5), ("subtract", 0.5), ("multiply", 1.0), ("maximum", 1.0))
        self.call(shape, "pointwise", op, x, y, alpha=alpha)

    def product(self):
        n, c, h, w = self.shape(x := self.operand())
        k = self.pick(SIDE, SIDE, SIDE // 2)
        if self.chance(0.5):
            shape, terms, options = (n, k, h, w), 9 * c, {"padding": 1}
            call = "conv", x, self.operand((k, c, 3, 3))
        else:
            shape, terms, options = (n, c, h, k), w, {}
            call = "matmul", x, self.operand(self.pick((w, k), (n, c, w, k)))
        if self.chance(0.4):
            self.call(shape, *call, alpha=1 / terms, **options)
            return
        # An epilogue, whose temporaries leave the range and so are dropped at once.
        sums = self.shadows.copy()
        addend = self.operand(self.pick(shape, (shape[1], 1, 1)))
        y = self.new(shape, *call, **options)
        y = self.new(shape, "pointwise", "multiply", y, 1 / terms**0.75)
        y = self.new(shape, "pointwise", "add", y, addend)
        temporaries = self.shadows.keys() - sums.keys()
        self.new(shape, "activation", y, "tanh")
        self.drop(*temporaries)

    def reduction(self):
        sizes = self.shape(x := self.operand())
        axis = self.pick((3,), (2, 3), (0, 2, 3))
        shape = tuple(1 if a in axis else size for a, size in enumerate(sizes))
        y = self.call(shape, "reduce", x, self.pick("mean", "max"), axis, keepdims=True)
        self.call(sizes, "pointwise", "subtract", x, y, alpha=0.5)

    def halves(self):
        """A buffer that is filled through two views, or from zeros in one of them."""
        axis, method = self.pick(0, 1, 3), self.pick("empty", "empty", "zeros")
        parts = np.s_[: SIDE // 2], np.s_[SIDE // 2 :]
        shape = tuple(SIDE // 2 if a == axis else SIDE for a in range(4))
        sources = [self.operand(shape) for _ in range(2 if method == "empty" else 1)]
        whole = self.new(CUBE, method, CUBE, "float32")
        for source, part in zip(sources, parts):
            self.write(whole.then("__getitem__", (slice(None),) * axis + (part,)), "copy", source)

    def accumulation(self):
        shape = self.shape(x := self.operand())
        total = self.operand(shape)
        if not np.shares_memory(x.of(self.shadows), total.of(self.shadows)):
            self.write(total, "copy", x, beta=1.0)
            self.write(total, "activation", total, "tanh")

    def drop(self, *names):
        for name in sorted(names):
            self.steps.append(Step(name))
            del self.shadows[name]

    def temporaries(self):
        return list(self.shadows)[len(ARGUMENTS) :]


def draw(seed):
    """Gives `program(dnn, *buffers)` and its float32 arguments. `program.steps` lists its calls."""
    drawing = Drawing(seed)
    kinds = [drawing.unary] * 3 + [drawing.binary] * 4 + [drawing.product] * 2
    kinds += [drawing.reduction, drawing.halves, drawing.accumulation]
    for _ in range(drawing.pick(6, 12, 20)):
        drawing.pick(*kinds)()
        while len(drawing.temporaries()) > 1 and drawing.chance(0.45):
            drawing.drop(drawing.pick(*drawing.temporaries()[:-1]))
    results = [*map(Ref, drawing.temporaries()[-3:]), drawing.operand()]

    def program(dnn, *buffers):
        variables = dict(enumerate(buffers))

        def value(argument):
            return argument.of(variables) if isinstance(argument, Ref) else argument

        def run(step):
            options = {name: value(option) for name, option in step.options}
            return getattr(dnn, step.method)(*map(value, step.arguments), **options)

        for step in drawing.steps:
            if step.method is None:
                del variables[step.name]
            elif step.name is None:
                run(step)
            else:
                variables[step.name] = run(step)
        return tuple(map(value, results))

    program.steps = drawing.steps
    return program, [drawing.rng.uniform(-1, 1, shape).astype(np.float32) for shape in ARGUMENTS]
