"""Kernel Tuner's two functions, run on a farm."""

import functools
import inspect
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import spec
from .errors import InputError, KernelError, UnsupportedError
from .farm import Farm, connect, session_for_arguments
from .kernel_space import Kernel, Params, configurations
from .observers.nvml import NVMLObserver
from .session import Result
from .util import CompilationFailedConfig, InvalidConfig, RuntimeFailedConfig, get_config_string

_NOT_HONOURED = (
    "smem_args cmem_args texmem_args compiler log cache simulation_mode objectives".split()
)
_RATES = {
    "GFLOP/s",
    "TFLOP/s",
    "GB/s",
    "TB/s",
    "GFLOPS/W",
    "TFLOPS/W",
    "GFLOP/J",
    "TFLOP/J",
    "fitness",
}
_COSTS = {"time", "energy", "cost", "loss", "nvml_energy", "nvml_power"}
# That of numpy.allclose.
_RELATIVE_TOLERANCE = 1e-5


@functools.cache
def _farm() -> Farm:
    """One for all calls, so that an embedded farm's workers stay warm between them."""
    return connect()


def _refuse(lang: str | None, others: Mapping[str, Any]) -> None:
    if lang is not None and lang.upper() != "OPENCL":
        raise UnsupportedError(f"lang={lang!r} is not supported; farm runs OpenCL")
    for name, value in others.items():
        if name not in _NOT_HONOURED:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value:
            raise UnsupportedError(f"Kernel Tuner's `{name}` is not supported")


def _device(platform: int, device: int) -> dict[str, Any]:
    """Platforms are counted with GPUs first, and devices that are alike count as one."""
    working = [it for it in _farm().devices() if it["state"] in ("ready", "busy")]
    working.sort(key=lambda it: (it["type"] != "gpu", -it["limits"]["compute_units"], it["id"]))
    platforms: dict[str, dict[str, dict[str, Any]]] = {}
    for found in working:
        platforms.setdefault(found["platform"], {}).setdefault(found["class"], found)
    numbered = {
        (p, d): it for p, own in enumerate(platforms.values()) for d, it in enumerate(own.values())
    }
    if (platform, device) not in numbered:
        there = "".join(
            f"\n  platform={p}, device={d}: {it['name']}" for (p, d), it in numbered.items()
        )
        raise InputError(f"the farm has no working platform={platform}, device={device}{there}")
    return numbered[platform, device]


def _chosen(
    space: list[Params], strategy: Any, options: Mapping[str, Any], seed: int | None
) -> list[Params]:
    if strategy not in (None, "brute_force", "random_sample"):
        raise UnsupportedError(
            f"strategy={strategy!r} is not supported; there are brute_force and random_sample"
        )
    if unknown := set(options) - {"max_fevals", "time_limit", "fraction"}:
        raise UnsupportedError(
            f"the strategy_options {', '.join(sorted(unknown))} are not supported"
        )
    if strategy != "random_sample":
        return space[: options.get("max_fevals")]
    count = options.get("max_fevals") or math.ceil(len(space) * options.get("fraction", 0.1))
    return random.Random(seed).sample(space, min(count, len(space)))


def _checked_arguments(
    arguments: Sequence[Any], answer: Sequence[Any] | None, atol: float, has_verify: bool
) -> list[dict[str, Any]]:
    args = spec.arguments(arguments)
    if answer is not None and len(answer) != len(args):
        raise InputError(f"answer has {len(answer)} entries, for {len(args)} arguments")
    for index, arg in enumerate(args):
        expected = None if answer is None else answer[index]
        if has_verify:
            if "fill" in arg and (answer is None or expected is not None):
                arg["output"] = True
        elif expected is not None:
            if (
                "fill" not in arg
                or not isinstance(expected, np.ndarray)
                or not np.can_cast(expected.dtype, arg["fill"].dtype, "equiv")
            ):
                raise InputError(f"answer {index} and its argument must be arrays of one type")
            if expected.size != arg["fill"].size:
                raise InputError(
                    f"answer {index} has {expected.size} elements, and its argument {arg['fill'].size}"
                )
            # Kernel Tuner compares the two index by index, however each lies in memory.
            arg["expect"] = expected.reshape(arg["fill"].shape)
            if expected.dtype.kind in "fc":
                arg["tolerance"] = {"absolute": float(atol), "relative": _RELATIVE_TOLERANCE}
            elif atol >= 1:
                arg["tolerance"] = {"absolute": float(atol)}
        elif "fill" in arg:
            # Kernel Tuner asks nothing of an array whose answer is None.
            arg["scratch"] = True
    return args


def _entry(
    params: Params, result: Result, observed: Sequence[str], metrics: Mapping[str, Any]
) -> Params:
    entry = {**params, "timestamp": result["recorded_at"]}
    if result.time_ms is None:
        kinds = {"build-error": CompilationFailedConfig, "skip": InvalidConfig}
        error = kinds.get(result.status, RuntimeFailedConfig)()
        return entry | {
            "time": error,
            "__error__": error,
            "detail": f"{result.status}: {result.detail}",
        }
    entry |= {"time": result.time_ms, "times": result["times_ms"], "verified": result.verified}
    if "disturbed" in result:
        entry["disturbed"] = result["disturbed"]
    for name in observed:
        entry[name] = result["energy_j"] / (result.time_ms / 1000 if name == "nvml_power" else 1)
    for name, metric in metrics.items():
        entry[name] = eval(metric, dict(entry)) if isinstance(metric, str) else metric(entry)
    return entry


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Sequence[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = 1e-6,
    verify: Callable[..., Any] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    *,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    iterations: int | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    metrics: Mapping[str, Any] | None = None,
    parallel: bool | int | None = None,
    observers: Sequence[NVMLObserver] | None = None,
    objective: str | None = None,
    objective_higher_is_better: bool | None = None,
    seed: int | None = None,
    **others: Any,
) -> tuple[list[Params], dict[str, Any]]:
    """Gives each configuration's result, and the environment. The farm is always parallel."""
    began = time.monotonic()
    _refuse(lang, others)
    if foreign := [type(it).__name__ for it in observers or [] if not isinstance(it, NVMLObserver)]:
        raise UnsupportedError(
            f"the observer {foreign[0]} is not supported; there is clfarm.observers.nvml"
        )
    observed = [name for observer in observers or [] for name in observer.observables]
    metrics, objective, limits = metrics or {}, objective or "time", strategy_options or {}
    if objective not in ["time", *metrics, *observed]:
        raise InputError(
            f"the objective `{objective}` is not the time, a metric or an observed value"
        )
    if objective_higher_is_better is None:
        if objective not in _RATES | _COSTS:
            raise InputError(f"give objective_higher_is_better for the objective `{objective}`")
        objective_higher_is_better = objective in _RATES
    sign = -1 if objective_higher_is_better else 1

    divisors = [grid_div_x, grid_div_y, grid_div_z]
    kernel = Kernel(
        kernel_name,
        kernel_source,
        problem_size,
        divisors,
        block_size_names or [],
        defines,
        compiler_options or [],
    )
    args = _checked_arguments(arguments, answer, atol, verify is not None)
    chosen = _device(platform, device)
    most = chosen["limits"]["max_work_group_size"]
    space = [
        it
        for it in configurations(tune_params, restrictions)
        if math.prod(kernel.block(it)) <= most
    ]
    space = _chosen(space, strategy, limits, seed)
    if not space:
        raise InputError(
            f"no configuration meets the restrictions, with at most {most} threads in a block"
        )
    # With another objective a slow configuration may be the best, so it is timed in full too.
    runs = iterations or (0 if objective == "time" else 7)
    asked = [kernel.configuration(it, outputs=verify is not None, runs=runs) for it in space]
    if not quiet:
        print(f"Using: {chosen['name']}")

    def accepts(outputs: list[Any]) -> bool:
        takes_atol = verify and "atol" in inspect.signature(verify).parameters
        return not verify or bool(
            np.all(verify(answer, outputs, **({"atol": atol} if takes_atol else {})))
        )

    # A check that is content with a kernel which does nothing verifies none.
    can_fail = not accepts([arg["fill"].copy("K") if "output" in arg else None for arg in args])
    found, keys = {}, [*tune_params, "time", *observed, *metrics]
    options: dict[str, Any] = {
        "budget": limits.get("time_limit"),
        "objective": "energy" if observed else None,
    }
    with session_for_arguments(
        _farm(), kernel.spec(space[0], args), on=f"class={chosen['class']}", **options
    ) as session:
        for result in session.stream(asked):
            params = space[result.index]
            if result.reason.get("kind") == "budget-spent":
                continue
            if result.status == "not-run":
                result.raise_unless_passed()
            if result.status == "pass" and verify:
                if accepts([result.outputs.get(arg["name"]) for arg in args]):
                    result["verified"] = can_fail
                else:
                    result.update(status="fail", detail="`verify` returned False")
            if result.status == "fail":
                raise KernelError(
                    f"Kernel result verification failed for: {get_config_string(params)}: {result.detail}"
                )
            entry = found[result.index] = _entry(params, result, observed, metrics)
            if not quiet and (verbose or "__error__" not in entry):
                print(get_config_string(entry, [*keys, "detail"], {"time": "ms"}))

    results = [found[index] for index in sorted(found)]
    env = {
        "device_name": chosen["name"],
        "platform_name": chosen["platform"],
        "driver_version": chosen["driver"],
        "opencl_version": chosen["opencl_version"],
        "compiler_options": compiler_options,
        "iterations": iterations,
        "job": session.job.id,
        "execution_time": 1000 * (time.monotonic() - began),
    }
    if timed := [it for it in results if "__error__" not in it]:
        env["best_config"] = min(timed, key=lambda it: sign * it[objective])
    if not quiet and timed:
        print(
            f"best performing configuration:\n{get_config_string(env['best_config'], keys, {'time': 'ms'})}"
        )
    elif not quiet:
        print(
            "no configuration ran" + "".join(f"; the first: {it['detail']}" for it in results[:1])
        )
    return results, env


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    *,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    **others: Any,
) -> list[Any]:
    """Runs a kernel once, and gives its arguments as it has left them."""
    _refuse(lang, others)
    divisors = [grid_div_x, grid_div_y, grid_div_z]
    kernel = Kernel(
        kernel_name,
        kernel_source,
        problem_size,
        divisors,
        block_size_names or [],
        defines,
        compiler_options or [],
    )
    args, chosen = _checked_arguments(arguments, None, 0, True), _device(platform, device)
    if not quiet:
        print(f"Using: {chosen['name']}")
    table = kernel.spec(dict(params), args)
    with session_for_arguments(_farm(), table, on=f"class={chosen['class']}") as session:
        [result] = session.measure([kernel.configuration(dict(params), outputs=True, timed=False)])
    result.raise_unless_passed()
    return [
        result.outputs.get(arg["name"], given) for arg, given in zip(args, arguments, strict=True)
    ]
