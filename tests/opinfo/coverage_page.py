"""Sums up a whole run's --results. With --write, also rewrites native.txt and the coverage page."""

import argparse
import json
import textwrap
from collections import Counter, defaultdict
from pathlib import Path

DTYPES = ("float32", "float16", "bfloat16", "int64", "bool")
STATUSES = {
    "native": "Native",
    "fallback": "On the CPU",
    "raises": "Refused",
    "untested": "No sample",
    "wrong": "Wrong",
    "crash": "Crashed",
}
NATIVE = Path(__file__).with_name("native.txt")
PAGE = Path(__file__).parents[2] / "docs" / "pytorch-coverage.md"
MARK = "<!-- tests/opinfo/coverage_page.py writes all that follows. -->"


def read_native():
    """For each OpInfo, the types in which it must stay native."""
    lines = map(str.split, NATIVE.read_text().splitlines())
    return defaultdict(list, {name: dtypes for name, *dtypes in lines})


def summary(statuses):
    rows = [["Type", "OpInfos", *STATUSES.values()], ["---"] * (len(STATUSES) + 2)]
    for dtype in DTYPES:
        counts = Counter(each[dtype] for each in statuses.values() if dtype in each)
        rows.append([dtype, counts.total(), *(counts[status] for status in STATUSES)])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def sections(statuses):
    """Lists each OpInfo under its status in float32, with the types in which that differs."""
    listed = defaultdict(list)
    for name, each in statuses.items():
        usual = next(each[dtype] for dtype in DTYPES if dtype in each)
        others = [
            f"{d}: {STATUSES[each[d]].lower()}" for d in DTYPES if each.get(d, usual) != usual
        ]
        listed[usual].append(f"`{name}`" + (f" ({', '.join(others)})" if others else ""))
    for status, title in STATUSES.items():
        if listed[status]:
            yield f"### {title}\n\n{textwrap.fill(', '.join(listed[status]), 100)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    statuses = defaultdict(dict)
    records = map(json.loads, options.results.read_text().splitlines())
    for record in sorted(records, key=lambda record: record["name"].lower()):
        statuses[record["name"]][record["dtype"]] = record["status"]
    print(summary(statuses))
    if not options.write:
        return
    native = (
        [name, *(dtype for dtype in DTYPES if each.get(dtype) == "native")]
        for name, each in statuses.items()
    )
    NATIVE.write_text("".join(" ".join(words) + "\n" for words in native if words[1:]))
    head = PAGE.read_text().split(MARK)[0]
    PAGE.write_text("\n\n".join([head + MARK, summary(statuses), *sections(statuses)]) + "\n")


if __name__ == "__main__":
    main()
