"""Draws the measurements of `benchmarks.figure7`: a row for each table and number of nodes, with standard errors."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

# A colour for each family, and a marker or line that tells its members apart without colour.
STYLES = {
    "vote": ("#000000", "o-"),
    "geometric": ("#0072B2", "s-"),
    "projected 8": ("#56B4E9", "^-"),
    "projected 6": ("#56B4E9", "v--"),
    "projected 4": ("#56B4E9", "<:"),
    "mcla": ("#D55E00", "D-"),
    "mcla, published cut": ("#D55E00", "x:"),
    "mcla-aggregated": ("#009E73", "P-"),
    "forwarding": ("#999999", "+--"),
}


def draw(measured: pd.DataFrame, image: Path) -> None:
    panels = measured.groupby(["objects", "data", "nodes"])
    figure = Figure(figsize=(10, 2.7 * len(panels) + 0.8), layout="constrained")
    rows = figure.subplots(len(panels), 2, sharex=True, squeeze=False)
    for (errors, bits), ((n_objects, data, n_nodes), panel) in zip(rows, panels, strict=True):
        by_point = panel.groupby(["series", "noise"])
        means, errors_of_means = by_point[["error", "bits"]].mean(), by_point[["error", "bits"]].sem().fillna(0)
        repeats = by_point.size()
        for series, (colour, line) in STYLES.items():
            if series in means.index:
                for axes, column in ((errors, "error"), (bits, "bits")):
                    mean, bar = means.loc[series, column], errors_of_means.loc[series, column]
                    axes.errorbar(mean.index, mean, bar, fmt=line, color=colour, label=series, ms=4, lw=1.3, capsize=2)
        span = " to ".join(map(str, sorted({repeats.min(), repeats.max()})))
        title = f"{data}: {n_objects:,} objects, {n_nodes} nodes (repeats: {span})"
        errors.set_title(title, loc="left", fontsize=10)
        errors.set_ylabel("Error")
        errors.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        bits.set(ylabel="Bits per object per link", yscale="log")
        bits.yaxis.set(
            major_locator=LogLocator(subs=(1, 3)),
            major_formatter=StrMethodFormatter("{x:g}"),
            minor_formatter=NullFormatter(),
        )
    for axes in rows.flat:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in rows[-1]:
        axes.set_xlabel("Noise")
    figure.legend(*rows[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(image, dpi=110)
