"""`autotune` and `heuristics`. What they do at each launch is in the extension, and the search is in _tuning.py."""

from __future__ import annotations

import sys
from _thread import RLock
from types import FunctionType

from .._eft import Heuristic, Tuner
from .._jit import KernelInterface
from ..errors import AutotunerError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    Hook = Callable[..., object]


class Config:
    """Values for some of a kernel's parameters, and launch options. `pre_hook` is given the arguments by name before
    each launch with this Config."""

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int | None = 4,
        num_stages: int | None = 3,
        num_ctas: int | None = 1,
        maxnreg: int | None = None,
        pre_hook: Hook | None = None,
        ir_override: None = None,
    ) -> None:
        if ir_override is not None:
            raise NotImplementedError("ir_override takes Triton's own IR, which Eft does not read")
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_ctas = num_ctas
        self.num_stages = num_stages
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def _options(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("num_warps", "num_ctas", "num_stages", "maxnreg")}

    def all_kwargs(self) -> dict[str, Any]:
        return self.kwargs | {name: value for name, value in self._options().items() if value is not None}

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in (self.kwargs | self._options()).items())

    def __repr__(self) -> str:
        return f"Config({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (self.all_kwargs(), self.pre_hook) == (other.all_kwargs(), other.pre_hook)

    def __hash__(self) -> int:
        return hash(frozenset(item for item in self.all_kwargs().items() if isinstance(item[1], (int, float, str))))


def _zero(array: Any) -> None:
    if hasattr(array, "zero_"):
        array.zero_()
    elif array is not None:
        array[...] = 0


class Autotuner(Tuner, KernelInterface):
    """Runs `fn` with the fastest of `configs`, found anew for each value of the arguments named in `key`."""

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config] | None,
        key: Iterable[str] | None,
        reset_to_zero: Iterable[str] | None = None,
        restore_value: Iterable[str] | None = None,
        pre_hook: Hook | None = None,
        post_hook: Hook | None = None,
        prune_configs_by: dict[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Hook | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = self.base_fn = fn
        while not isinstance(self.base_fn, FunctionType):
            self.base_fn = self.base_fn.fn
        self.arg_names = arg_names
        self.configs = configs or [Config({})]
        self.keys = key or []
        self.cache: dict[tuple[object, ...], Config] = {}
        self.cache_results = cache_results
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)
        self.pre_hook: Hook = pre_hook or self._reset
        self.post_hook: Hook = post_hook or (lambda named, exception: None)
        pruning = prune_configs_by or {}
        self.early_config_prune, self.perf_model = pruning.get("early_config_prune"), pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.num_warmups, self.num_reps, self.use_cuda_graph = warmup, rep, use_cuda_graph
        self.nargs: dict[str, Any] | None = None
        self.configs_timings: dict[Config, list[float]] = {}
        self.bench_time = 0.0
        self._do_bench = do_bench
        self._positions = {name: position for position, name in enumerate(arg_names)}
        self._before_trial: Callable[[], object] = lambda: None
        self._lock = RLock()

    def _reset(self, named: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            _zero(named[name])

    @property
    def do_bench(self) -> Hook:
        from .driver import active

        return self._do_bench or active.get_benchmarker()

    @do_bench.setter
    def do_bench(self, timer: Hook) -> None:
        self._do_bench = timer

    def _bench(self, /, *args: object, config: Config, **keywords: object) -> Any:
        """One Config's time, by `do_bench`."""
        from .._tuning import bench_config

        return bench_config(self, config, args, keywords)

    def _tuning_for(self, key: tuple[object, ...]) -> Callable[..., Config]:
        """For the extension, which calls the result as `run` was called."""
        from .._tuning import tune

        def choose(*args: object, **keywords: object) -> Config:
            with self._lock:
                self.nargs = dict(zip(self.arg_names, args))
                try:
                    return self.cache.get(key) or tune(self, key, args, keywords)
                finally:
                    self.nargs = None

        # Inside torch.compile, PyTorch would try to compile the search.
        return sys.modules["torch"].compiler.disable(choose) if "torch._dynamo" in sys.modules else choose

    def prune_configs(self, kwargs: dict[str, Any]) -> Sequence[Config]:
        configs, named, model = self.configs, self.nargs or {}, self.perf_model
        if self.early_config_prune:
            configs = self.early_config_prune(configs, named, **kwargs)
            if not configs:
                raise AutotunerError("No valid autotuner configs after pruning: early_config_prune returned none")
        if not model:
            return configs
        count = self.configs_top_k
        if isinstance(count, float) and count <= 1:
            count = max(1, int(count * len(self.configs)))
        if not isinstance(count, int):
            raise TypeError(f"top_k is {count!r}; give an integer, or a fraction up to 1.0")
        if len(configs) <= count:
            return configs
        return sorted(configs, key=lambda config: model(**named | kwargs | config.all_kwargs()))[:count]

    def warmup(self, /, *args: object, **keywords: object) -> list[Any]:
        """Compiles each Config that survives pruning."""
        with self._lock:
            self.nargs = dict(zip(self.arg_names, args))
            try:
                return [self.fn.warmup(*args, **keywords | each.all_kwargs()) for each in self.prune_configs(keywords)]
            finally:
                self.nargs = None


def autotune(
    configs: Sequence[Config],
    key: Iterable[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Hook | None = None,
    post_hook: Hook | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Hook | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Decorates a kernel with an Autotuner. `warmup`, `rep` and `use_cuda_graph` are Triton's, and have no effect."""
    hooks = reset_to_zero, restore_value, pre_hook, post_hook, prune_configs_by
    timing = warmup, rep, use_cuda_graph, do_bench, cache_results
    return lambda fn: Autotuner(fn, _parameters_of(fn, "autotune"), configs, key, *hooks, *timing)


class Heuristics(Heuristic, KernelInterface):
    """Runs `fn` with more keywords, each computed by one of `values` from the arguments by name."""

    def __init__(self, fn: Any, arg_names: Sequence[str], values: dict[str, Hook]) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values


def heuristics(values: dict[str, Hook]) -> Callable[[Any], Heuristics]:
    """Decorates a kernel with Heuristics."""
    return lambda fn: Heuristics(fn, _parameters_of(fn, "heuristics"), values)


def _parameters_of(kernel: Any, decorator: str) -> Any:
    if not hasattr(kernel, "arg_names"):
        raise TypeError(f"{decorator} decorates a kernel, not {kernel!r}; put @jit below it")
    return kernel.arg_names
