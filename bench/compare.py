"""Times the nine whole steps through each interface, beside PyTorch's own device.

    python bench/compare.py run figures.jsonl --devices vulkan cuda
    python bench/compare.py report figures.jsonl --chart docs/speed.svg

`run` writes each figure as it comes, and both commands print the table.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

SCRIPT = [sys.executable, str(Path(__file__).with_name("torch_workloads.py"))]
PEER = "PyTorch"
# Rounding in bfloat16 and other dropout masks move the tenth result by less.
TOLERANCE = 0.05

Figure = dict[str, Any]
Table = dict[str, dict[str, Figure]]  # by column, then by row


def run(options: argparse.Namespace) -> None:
    size = ["--small"] if options.small else []
    with options.figures.open("w") as file:

        def measure(column: str, command: list[str], device: str = "cpu") -> list[str]:
            environment = os.environ | {"ANYDNN_DEVICE": device}
            names = []
            with subprocess.Popen(command + size, stdout=subprocess.PIPE, env=environment) as child:
                for line in child.stdout or []:
                    figure = json.loads(line)
                    names.append(figure["workload"])
                    print(json.dumps({"column": column} | figure), file=file, flush=True)
            if child.returncode != 0:
                sys.exit(f"the column '{column}' failed")
            return names

        rows = measure(PEER, [*SCRIPT, "--device", options.peer, *options.rows])
        for device in options.devices:
            measure(f"C++ on {device}", ["anydnn", "bench", "--json", *rows], device)
            measure(f"Script on {device}", [*SCRIPT, *rows], device)
            if options.compile:
                measure(f"Compiled on {device}", [*SCRIPT, "--compile", *rows], device)


def read(path: Path) -> Table:
    table: Table = {}
    for figure in map(json.loads, path.read_text().splitlines()):
        table.setdefault(figure["column"], {})[figure["workload"]] = figure
    return table


def speed_ups(table: Table, column: str) -> dict[str, float]:
    """For each row that the column has, and their geometric mean if it has them all."""
    ratios = {row: table[PEER][row]["ms"] / own["ms"] for row, own in table[column].items()}
    if len(ratios) == len(table[PEER]):
        ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
    return ratios


def mebibytes(figure: Figure) -> str:
    peak = figure["peak_bytes"] / 2**20 if "peak_bytes" in figure else figure.get("peak_mib")
    return "" if peak is None else f", {peak:.0f} MiB"


def print_table(table: Table) -> None:
    def cell(column: str, row: str) -> str:
        ratio, figure = speed_ups(table, column).get(row), table[column].get(row)
        if ratio is None:
            return ""
        if figure is None:
            return f"**{ratio:.2f}x**"
        gain = "" if column == PEER else f" ({ratio:.1f}x)"
        return f"{figure['ms']:.3g} ms{gain}{mebibytes(figure)}"

    print("| Row |", " | ".join(table), "|")
    print("|---" * (len(table) + 1) + "|")
    for row in speed_ups(table, PEER):
        print(f"| {row} |", " | ".join(cell(column, row) for column in table), "|")


def disagreements(table: Table) -> list[str]:
    """The C++ rows start from other weights, so only a script's results can be compared."""
    found = []
    for column, rows in table.items():
        for row, figure in rows.items():
            right = table[PEER][row]["tenth_result"]
            got = figure.get("tenth_result", right)
            if not abs(got - right) <= TOLERANCE * abs(right):
                found.append(f"{column}, {row}: the tenth result is {got}, and PyTorch's {right}")
    return found


def draw(table: Table, path: Path) -> None:
    from matplotlib import pyplot, rc_context

    rows, columns = list(speed_ups(table, PEER)), [name for name in table if name != PEER]
    figure, axes = pyplot.subplots(figsize=(8, 6), layout="constrained")
    height = 0.8 / len(columns)
    for number, column in enumerate(columns):
        ratios = speed_ups(table, column)
        places = [rows.index(row) - 0.4 + (number + 0.5) * height for row in ratios]
        bars = axes.barh(places, list(ratios.values()), height, label=column)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_xlabel("Times as fast as eager PyTorch")
    axes.invert_yaxis()
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description="Times whole steps beside PyTorch's own device.")
    parser.add_argument("command", choices=["run", "report"])
    parser.add_argument("figures", type=Path, help="a file of JSON lines")
    parser.add_argument("--devices", nargs="+", default=["vulkan"], help="anydnn's")
    parser.add_argument("--peer", default="cuda", help="PyTorch's own device")
    parser.add_argument("--rows", nargs="+", default=[])
    parser.add_argument("--small", action="store_true", help="sizes for a software driver")
    parser.add_argument("--compile", action="store_true", help="time torch.compile on anydnn too")
    parser.add_argument("--chart", type=Path, help="a picture to write; needs matplotlib")
    options = parser.parse_args()
    if options.command == "run":
        run(options)
    table = read(options.figures)
    print_table(table)
    if options.chart:
        draw(table, options.chart)
    if wrong := disagreements(table):
        sys.exit("\n".join(wrong))


if __name__ == "__main__":
    main()
