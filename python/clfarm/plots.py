"""Charts of a tuning job's results. Only configurations that passed, and were not dropped, are drawn."""

import pandas
from matplotlib import pyplot
from matplotlib.figure import Figure

from .errors import InputError, NoResultError


def _was_dropped(reason: object) -> bool:
    circumstances = reason.get("circumstances", []) if isinstance(reason, dict) else []
    return any(circumstance["kind"] == "dropped" for circumstance in circumstances)


def draw(kind: str, results: pandas.DataFrame) -> Figure:
    if kind not in ("search", "effects", "energy"):
        raise InputError(f"there is no plot `{kind}` (there are search, effects and energy)")
    measured = "energy_j" if kind == "energy" else "time_ms"
    if measured not in results or results[measured].isna().all():
        raise NoResultError(f"no configuration has a value for {measured}")
    passed = results[results[measured].notna()]
    if "reason" in passed:
        passed = passed[~passed["reason"].map(_was_dropped).astype(bool)]
    names = [
        name
        for name in dict.fromkeys(name for values in passed["parameters"] for name in values)
        if len({values.get(name) for values in passed["parameters"]}) > 1
    ]
    columns = max(len(names), 1) if kind == "effects" else 1
    figure, grid = pyplot.subplots(
        1, columns, squeeze=False, sharey=True, layout="constrained", figsize=(4 + 2 * columns, 4)
    )
    first = grid[0][0]
    problems = passed["problem"].map(
        lambda it: " ".join(f"{name}={value}" for name, value in it.items())
    )
    for (_, problem), own in passed.groupby([passed["class"], problems]):
        label = f"{own['model'].iloc[0]:.30} {problem}"
        if kind == "search":
            seconds = own["elapsed_ms"] / 1000
            first.scatter(seconds, own["time_ms"], s=10, alpha=0.5, label=label)
            first.step(seconds, own["time_ms"].cummin(), where="post")
            first.set(xlabel="seconds of search", ylabel="time (ms)", yscale="log")
        elif kind == "energy":
            first.errorbar(
                own["time_ms"], own["energy_j"], own["energy_uncertainty_j"], fmt="o", label=label
            )
            first.set(xlabel="time (ms)", ylabel="energy (J)")
        else:
            for axes, name in zip(grid[0], names, strict=False):
                values = pandas.DataFrame(list(own["parameters"]), own.index)[name]
                best = own["time_ms"].groupby(values).min()
                axes.plot(best.index, best.to_numpy(), "o-", label=label)
                axes.set(xlabel=name)
            first.set(ylabel="best time with each value (ms)")
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", fontsize="small")
    # A notebook would otherwise show it twice.
    pyplot.close(figure)
    return figure
