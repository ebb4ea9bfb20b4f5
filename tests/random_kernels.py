"""Random kernels whose results are exactly defined, made a statement at a time and evaluated by reference_language.

python tests/random_kernels.py DEVICE FIRST_SEED COUNT     tries more seeds than the test suite does
"""

import contextlib
import importlib.util
import math
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

import reference_language as reference
from conftest import Launcher, sparse_bytes

TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64")
INPUT_SIZE, SCRATCH_SIZE = 1 << 14, 1 << 13
DISTORTIONS = ("({} // 4)", "({} % 8)", "({} % n)", "({} >> 1)", "({} & 19)", "({} ^ 1)")
DISTORTIONS += ("{}.to(tl.uint8).to(tl.int32)", "{}.to(tl.int8).to(tl.int32)")
MATRIX_TYPES = ("float16", "float16", "bfloat16", "float32", "int8", "float8e4nv", "float8e5")
COMBINERS = (
    "def compose(a, b, c, d):\n    return a * c, b * c + d\n",
    "def greatest(a, b, c, d):\n    return tl.maximum(a, c), tl.where(a == c, b ^ d, tl.where(a < c, d, b))\n",
)
HEADER = "\n\n@eft.jit\n".join(("import eft\nimport eft.language as tl\n", *COMBINERS, ""))


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.types = ["int32", *self.random.sample(TYPES[:4] + TYPES[5:], 2)]
        self.scalars = {
            "n": self.random.choice((0, 1, 48, 77, 256, 1000, 1002, 4096)),
            "stride": self.random.choice((1, 16, 33, 36, 64, 128)),
            "start": self.random.choice((-64, -5, 0, 1, 16, 31)),
        }
        self.shift = self.random.choice((0, 0, 0, 1, 2))
        self.options = {"num_warps": self.random.choice((1, 2, 4, 4, 8)), "num_stages": self.random.randint(1, 4)}
        self.matrix_type = self.random.choice(MATRIX_TYPES)
        self.overlap = self.random.choice((0, 1, 16))
        self.seed, self.names, self.output_size = seed, 0, 0
        # One kernel in three has small tiles and a long grid, so that a GPU packs it. Only its last programs work.
        self.idle = self.random.choice((1 << 12, 1 << 15, 1 << 15, 1 << 19)) if seed % 3 == 2 else 0
        self.programs, self.lane_bits = (self.random.choice((11, 16)), 8) if self.idle else (3, 12)
        self.lines, self.values = [f"pid = tl.program_id(0) - {self.idle}"], {}
        if self.idle:
            self.lines += ["if pid < 0:", "    return"]
        for _ in range(self.random.randint(4, 22)):
            self.attempt(self.statement)
        for name in list(self.values)[-6:]:
            self.attempt(lambda name=name: self.output(name))

    # Evaluating

    def arguments(self):
        random = np.random.default_rng(self.seed)
        arguments = {}
        for name in self.types:
            low, high = (-3, 4) if name.startswith("float") else (0 if name[0] == "u" else -100, 100)
            arguments[f"in_{name}"] = random.integers(low, high, INPUT_SIZE + self.shift).astype(name)[self.shift :]
            arguments[f"out_{name}"] = np.zeros(self.output_size + 1, name)
        arguments["matrices"] = random.integers(-1, 2, 4 * INPUT_SIZE).astype(getattr(reference, self.matrix_type))
        scratch = np.arange(self.programs * SCRATCH_SIZE, dtype=np.int32)
        return arguments | {"scratch": scratch, "alias": scratch[self.overlap :]} | self.scalars

    def source(self):
        return f"def kernel({', '.join(self.arguments())}):\n" + "".join(f"    {line}\n" for line in self.lines)

    def evaluate(self):
        """The arrays afterwards, and the last program's variables."""
        arguments = self.arguments()
        code = compile("\n".join(self.lines).replace("return", "raise StopIteration"), "<kernel>", "exec")
        names = {"tl": reference, "range": reference.loop}
        exec("".join(COMBINERS), names)
        for reference.program in range(self.idle, self.idle + self.programs):
            scope = {
                name: reference.Pointer(value) if isinstance(value, np.ndarray) else reference.Tile(np.int32(value))
                for name, value in arguments.items()
            }
            with np.errstate(all="ignore"), contextlib.suppress(StopIteration):
                exec(code, names, scope)
        return arguments, {name: value.lanes for name, value in scope.items() if name[0] == "v"}

    def attempt(self, make):
        """Keeps a statement only if it is well defined."""
        before = self.lines
        try:
            self.lines = before + make()
            _, values = self.evaluate()
            if any(value.size > 1 << self.lane_bits for value in values.values()):
                raise reference.Undefined("too large")
            self.values = values
        except (reference.Undefined, ValueError, IndexError):
            self.lines = before

    # Choosing

    def name(self, prefix="v"):
        self.names += 1
        return f"{prefix}{self.names}"

    def pick(self, accept=lambda value: True):
        """A variable, most often a recent one."""
        name = self.random.choice([name for name, value in self.values.items() if accept(value)][-5:])
        return name, self.values[name]

    def shape(self, lanes=None, rank=None):
        bits = int(math.log2(lanes)) if lanes else self.random.randint(1, self.lane_bits - 1)
        cuts = sorted(self.random.randint(0, bits) for _ in range((rank or self.random.randint(1, 3)) - 1))
        return tuple(1 << (b - a) for a, b in zip([0, *cuts], [*cuts, bits]))

    def axis_index(self, shape, axis):
        return f"tl.arange(0, {shape[axis]})[{', '.join(':' if a == axis else 'None' for a in range(len(shape)))}]"

    def dense_index(self, shape):
        """Each lane's own number, with the axes in any order."""
        axes, stride, terms = list(range(len(shape)))[::-1], 1, []
        if self.random.random() < 0.3:
            self.random.shuffle(axes)
        for axis in axes:
            terms.append(f"{self.axis_index(shape, axis)} * {stride}")
            stride *= shape[axis]
        return f"({' + '.join(terms) or 0})"

    def index(self, shape):
        choice = self.random.choice
        terms = [choice(("0", "start", "pid * 64", "pid * stride", "pid"))]
        fast = choice((len(shape) - 1, len(shape) - 1, 0))
        for axis in range(len(shape)):
            term = f"({self.axis_index(shape, axis)} + {choice(('0', '0', '0', '3', 'start', 'pid * 16'))})"
            term = choice(("{}",) * len(DISTORTIONS) + DISTORTIONS).format(term)
            terms.append(f"{term} * {choice((1, 1, 1, 1, 2, -1)) if axis == fast else choice(('stride', 32, 64, 0))}")
        return f"({' + '.join(terms)}){choice(('', '', '', '.to(tl.int64)'))}"

    def rounds(self):
        """A small number. One that differs among programs keeps a loop from being packed."""
        return "(n % 7)" if self.idle and self.random.random() < 0.9 else "pid"

    def like(self, value):
        """An expression of this type that broadcasts to this shape."""
        fits = lambda other: (
            other.ndim <= value.ndim and all(a in (1, b) for a, b in zip(other.shape[::-1], value.shape[::-1]))
        )
        options = [name for name, other in self.values.items() if fits(other)][-4:] + ["pid", "start"]
        if value.ndim:
            smaller = tuple(self.random.choice((size, size, 1)) for size in value.shape)
            options.append(f"tl.load(in_{self.random.choice(self.types)} + {self.dense_index(smaller)})")
        return f"{self.random.choice(options)}.to(tl.{type_name(value)})"

    # Statements

    def statement(self):
        kinds = [self.load] * 2 + [self.arithmetic] * 4 + [self.view] * 4 + [self.fold] * 3
        kinds += [self.gather, self.loop, self.pointer_loop, self.branch, self.round_trip, self.dot, self.indices]
        kinds += [self.stream, self.stream, self.nested_branches, self.search, self.fold_pairs, self.narrow]
        kinds += [self.products] * (3 if self.seed % 3 == 1 else 0)
        return self.random.choice(kinds if self.values else [self.load])()

    def indices(self):
        return [f"{self.name()} = {self.index(self.shape())}"]

    def load(self):
        at, limit = self.name("i"), self.random.choice(("n", 64, 1000, INPUT_SIZE))
        mask = self.random.choice(("", f", {at} < {limit}, 1", f", ({at} >= 0) & ({at} <= {limit} - 1), 2"))
        source = f"in_{self.random.choice(self.types)}"
        return [f"{at} = {self.index(self.shape())}", f"{self.name()} = tl.load({source} + {at}{mask})"]

    def gather(self):
        name, value = self.pick(lambda value: value.size <= 256)
        rows = f"tl.reshape({name}.to(tl.int32) & 127, ({value.size}, 1))"
        columns = f"tl.arange(0, {self.random.choice((1, 4, 16))})[None, :]"
        return [f"{self.name()} = tl.load(in_{self.random.choice(self.types)} + {rows} * stride + {columns})"]

    def combined(self, name, value):
        forms = ["{} + {}", "{} - {}", "{} * {}", "tl.maximum({}, {})", "tl.minimum({}, {})"]
        forms += ["tl.where({0} < {1}, {1}, {0})", "tl.where({0} == {1}, {0} + {0}, {1})"]
        if value.dtype.kind in "iu":
            forms += ["{} // {}", "{} % {}", "{} & {}", "{} | {}", "{} ^ {}", "{} << {}", "{} >> {}"]
        form = self.random.choice(forms)
        is_literal = form.startswith("{}") and self.random.random() < 0.3
        other = self.random.choice((1, 2, 3, 4, 16)) if is_literal else self.like(value)
        return f"({form.format(name, other)}).to(tl.{type_name(value)})"

    def arithmetic(self):
        name, value = self.pick()
        return [f"{self.name()} = {self.combined(name, value)}.to(tl.{self.random.choice(self.types)})"]

    def view(self):
        name, value = self.pick(lambda value: value.ndim)
        order = tuple(self.random.sample(range(value.ndim), value.ndim))
        grown = (*(size if size > 1 else self.random.choice((1, 4)) for size in value.shape),)
        form = self.random.choice(
            (
                f"tl.reshape({name}, {self.shape(value.size)})",
                f"tl.permute({name}, {order})",
                f"tl.flip({name}, {order[0]})",
                f"tl.broadcast_to({name}, {grown})",
                f"tl.join({name}, {self.combined(name, value)})",
                f"tl.split(tl.reshape({name}, ({value.size // 2}, 2)))[{self.random.randint(0, 1)}]",
            )
        )
        return [f"{self.name()} = {form}"]

    def fold(self):
        name, value = self.pick(lambda value: value.ndim)
        axis, flag = self.random.randrange(value.ndim), self.random.random() < 0.5
        function = self.random.choice(("sum", "sum", "max", "min", "cumsum", "argmax"))
        keyword = {"cumsum": f", reverse={flag}", "argmax": ""}.get(function, f", keep_dims={flag}")
        result = "int32" if function == "argmax" else type_name(value)
        return [f"{self.name()} = tl.{function}({name}, {axis}{keyword}).to(tl.{result})"]

    def dot(self):
        name, value = self.pick(lambda value: value.size >= 128)
        inner, kind = self.random.choice((32, 64)), self.random.choice(("float16", "float16", "float32", "int8"))
        shape = (inner, self.random.choice((4, 8, 16, 64)))
        left = f"(tl.reshape({name}, ({value.size // inner}, {inner})).to(tl.int32) % 3).to(tl.{kind})"
        right = f"(tl.load(in_int32 + {self.dense_index(shape)}) % 3).to(tl.{kind})"
        return [f"{self.name()} = tl.dot({left}, {right}).to(tl.int32)"]

    def fold_pairs(self):
        name, value = self.pick(lambda value: value.ndim and value.dtype.kind in "iu")
        given = f"({name}, {self.combined(name, value)}), {self.random.randrange(value.ndim)}"
        scan = f"associative_scan({given}, compose, reverse={self.random.random() < 0.5})"
        return [f"{self.name()}, {self.name()} = tl.{self.random.choice((scan, f'reduce({given}, greatest)'))}"]

    def narrow(self):
        """Rounds to a narrow float, and moves the lanes in that type."""
        name, value = self.pick(lambda value: value.ndim)
        kind = self.random.choice(("bfloat16", "float8e4nv", "float8e5"))
        rounded = f"({name}.to(tl.int32) % 400).to(tl.float32).to(tl.{kind})"
        order = tuple(self.random.sample(range(value.ndim), value.ndim))
        moved = self.random.choice((f"tl.permute({rounded}, {order})", f"tl.flip({rounded}, {order[0]})"))
        return [f"{self.name()} = {moved}.to(tl.float32).to(tl.int32)"]

    def matrix(self, shape, start):
        choice = self.random.choice
        if self.random.random() < 0.3:
            return f"tl.permute({self.matrix(shape[::-1], start)}, (1, 0))"
        rows, columns = self.axis_index(shape, 0), self.axis_index(shape, 1)
        chosen = choice((rows,) * 4 + (f"({rows} ^ 3)", f"(tl.load(in_int32 + {start} + {rows}) & 31)"))
        masks = f"{rows} + {start} < n", f"{columns} < n - {start}", f"({rows} < 24) & ({columns} <= stride - 1)"
        mask = choice(("", f", {choice(masks)}, {choice((0, 0, 0, 1))}"))
        return f"tl.load(matrices + {start} * 64 + {chosen} * {choice((shape[1], 'stride'))} + {columns}{mask})"

    def products(self):
        """Dots in a loop, with inputs from inside it, from before it and from each other."""
        choice, total, index, before, lines = self.random.choice, self.name("t"), self.name("i"), self.name("m"), []
        m, n = choice(((16, 16), (32, 32), (64, 8), (64, 32), (64, 64), (64, 64), (128, 16), (128, 32), (4, 32)))
        k, kind = choice((32, 32, 64)), "int32" if self.matrix_type == "int8" else "float32"
        dot = lambda *inputs: f"tl.dot({', '.join(inputs)}, input_precision='{choice(('tf32', 'tf32', 'ieee'))}')"
        inputs = [self.matrix(shape, f"{index}.to(tl.int32)") for shape in ((m, k), (k, n))]
        if (side := choice((0, 1, None))) is not None:
            lines.append(f"{before} = {self.matrix(((m, k), (k, n))[side], 'pid')}")
            inputs[side] = before
        turned = f"tl.permute({dot(self.matrix((n, k), 'pid'), self.matrix((k, m), 'pid'))}, (1, 0))"
        lines.append(f"{total} = {choice((f'tl.full(({m}, {n}), 0, tl.{kind})',) * 2 + (turned,))}")
        body = [f"{total} = {dot(*inputs, total)}"]
        again = f"({total}.to(tl.int32) % 2).to(tl.float32).to(tl.{self.matrix_type})"
        body += choice(
            (
                *([],) * 3,
                [f"{total} = {dot(again, self.matrix((n, n), 'pid'), total)}"] if n >= 32 else [],
                [f"{total} = {total} - tl.max({total}, {choice((0, 1))}, keep_dims=True)"],
                [f"if {index} % 2 == 1:", f"    {total} = {total} + {dot(*inputs)}"],
                [f"if {index} == 2:", f"    {choice(('break', 'continue'))}"],
            )
        )
        loop = [f"for {index} in range({choice(('6', 'n % 7', 'pid', '(n % 5).to(tl.int64)', '7, pid, -2'))}):"]
        loop += indented(body)
        lines += choice((loop, loop, [f"for {self.name('i')} in range(2):", *indented(loop)]))
        return [*lines, f"{self.name()} = {total}.to(tl.int32)"]

    def search(self):
        """A loop that ends when its data says so."""
        (name, value), carried, count = self.pick(), self.name(), self.name()
        largest = f"tl.max(tl.reshape({carried}, ({value.size},)), 0)" if value.ndim else carried
        test = self.random.choice((f"{largest}.to(tl.int32) % 3 == 0", f"tl.load(in_int32 + pid + {count}) > 40"))
        return [
            f"{carried}, {count} = {name}, pid * 0",
            f"while {count} < 5:",
            f"    {count} = {count} + 1",
            f"    if {test}:",
            f"        {self.random.choice(('break', 'break', 'continue'))}",
            f"    {carried} = {self.combined(carried, value)}",
        ]

    def loop(self):
        (name, value), carried, index = self.pick(), self.name(), self.name("i")
        bounds = self.random.choice(("3", "1", "0, n, 1024", "start, 3, 32", self.rounds(), f"5, {self.rounds()}, -2"))
        lines = [f"{carried} = {name}", f"for {index} in range({bounds}):"]
        if self.random.random() < 0.3:
            lines += [f"    if {index} == {self.rounds()}:", f"        {self.random.choice(('break', 'continue'))}"]
        if value.ndim and self.random.random() < 0.5:
            axis = self.random.randrange(value.ndim)
            other = self.random.choice((f"tl.flip({carried}, {axis})", f"tl.max({carried}, {axis}, keep_dims=True)"))
            lines.append(f"    {carried} = {carried} + {other}.to(tl.{type_name(value)})")
        return [*lines, f"    {carried} = {self.combined(carried, value)} + {index}.to(tl.{type_name(value)})"]

    def pointer_loop(self):
        shape, source, pointer, total = self.shape(), self.random.choice(self.types), self.name("p"), self.name()
        return [
            f"{pointer} = in_{source} + {self.index(shape)}",
            f"{total} = tl.full({shape}, 0, tl.{source})",
            f"for {self.name('i')} in range({self.rounds()} + 1):",
            f"    {total} += tl.load({pointer})",
            f"    {pointer} += {self.random.choice(('1', '16', 'stride', self.dense_index(shape)))}",
        ]

    def branch(self):
        (name, value), result = self.pick(), self.name()
        condition = self.random.choice(("pid == 1", "stride == 1", "pid < start"))
        arms = [f"    {result} = {self.combined(name, value)}" for _ in range(2)]
        return [f"if {condition}:", arms[0], "else:", arms[1]]

    def nested_branches(self):
        (name, value), result, choice = self.pick(), self.name(), self.random.choice
        conditions = ("pid % 2 == 0", "pid < 7", "stride > 33", "tl.load(in_int32 + pid) < 0", "n < start")
        inner = choice(([f"{result} = {self.combined(name, value)}"], self.round_trip()[:1], self.stream("w")))
        inner = [f"if pid == {self.programs - 2}:", "    return"] if self.random.random() < 0.2 else inner
        return [
            f"{result} = {name}",
            f"if {choice(conditions)}:",
            f"    if {choice(conditions)}:",
            *indented(indented(inner)),
            f"    {result} = {self.combined(result, value)}",
        ]

    def stream(self, prefix="v"):
        """A loop whose loads could start early, unless its own stores feed them."""
        choice, shape, total, index = self.random.choice, self.shape(), self.name(prefix), self.name("i")
        own, at = f"scratch + pid * {SCRATCH_SIZE}", self.dense_index(shape)
        start = choice((f"{index} * stride", f"{index} * 16", f"(tl.load(in_int32 + {index}) & 31) * 16"))
        source = choice((own, own.replace("scratch", "alias"), *(f"in_{name}" for name in self.types)))
        loaded = f"tl.load({source} + {start} + {at}{choice(('', f', {at} + {index} < n, 1'))}).to(tl.int32)"
        folded = f"tl.sum({total}, {self.random.randrange(len(shape))}, keep_dims=True)"
        return [
            f"{total} = tl.full({shape}, 0, tl.int32)",
            f"for {index} in range({choice(('n % 7', '8', '5', '2, stride, 15', self.rounds()))}):",
            f"    {total} = {total} * 3 + {loaded} + {choice(('0', '0', folded))}",
            *choice(([], [f"    tl.store({own} + {index} * 16 + 16 + {at}, {total})"])),
        ]

    def round_trip(self):
        """Writes the program's own scratch, and reads it back by other lanes."""
        name, value = self.pick()
        base, shape = f"scratch + pid * {SCRATCH_SIZE} + {self.random.choice((0, 0, 3, 16))}", value.shape
        write = self.random.choice(
            (
                f"tl.store({base} + {self.dense_index(shape)}, {name}.to(tl.int32))",
                f"tl.atomic_add({base} + {self.dense_index(shape)} // 2, {name}.to(tl.int32), sem='relaxed')",
            )
        )
        source = self.random.choice(("scratch", "alias"))
        return [write, f"{self.name()} = tl.load({source} + pid * {SCRATCH_SIZE} + {self.dense_index(shape)})"]

    def output(self, name):
        value = self.values[name]
        kind = type_name(value) if type_name(value) in self.types else "int32"
        start = self.output_size + self.random.choice((0, 0, 0, 1))
        self.output_size += self.programs * value.size + 15 & -16
        self.output_size += 16
        at = self.dense_index(value.shape)
        mask = f", {at} < n" if value.ndim and self.random.random() < 0.2 else ""
        return [f"tl.store(out_{kind} + {start} + pid * {value.size} + {at}, {name}.to(tl.{kind}){mask})"]


def type_name(value):
    return value.dtype.name


def indented(lines):
    return [f"    {line}" for line in lines]


def in_large_storage(array):
    moved = sparse_bytes(array.itemsize << 31).view(array.dtype)[: array.size]
    moved[:] = array
    return moved


def check(launch, seed, folder):
    generator = Generator(seed)
    path = Path(folder, f"kernel_{seed}.py")
    path.write_text(HEADER + generator.source())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))

    (expected, _), arguments = generator.evaluate(), generator.arguments()
    if seed % 4 == 3 and launch.device != "cuda":  # where the whole storage would be copied
        arguments |= {name: in_large_storage(value) for name, value in arguments.items() if name[:3] in ("in_", "mat")}
    launch(module.kernel, (generator.idle + generator.programs,), **generator.options, **arguments)
    for name, value in arguments.items():
        np.testing.assert_array_equal(value, expected[name], f"{name} of {path}, with {generator.scalars}")


def main(device, first, count):
    device, _, arch = device.partition(":")
    launch, folder, failures = Launcher(device, arch), tempfile.mkdtemp(prefix="eft-random-"), 0
    for seed in range(int(first), int(first) + int(count)):
        try:
            check(launch, seed, folder)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:600]}", flush=True)
    print(f"{int(count) - failures} passed, {failures} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
