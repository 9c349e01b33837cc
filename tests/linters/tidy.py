"""Runs clang-tidy on files: tidy.py BUILD_FOLDER JOBS FILE...

Most of its time goes to parsing other projects' headers, so files with the same flags share those
in precompiled form.
"""

import collections
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FEWEST_FILES = 4  # for which precompiling pays
STANDARD = """algorithm array atomic bit chrono cmath functional map memory mutex numeric optional
    ranges span string unordered_map vector""".split()
LIBRARIES = re.compile(r"^#include <((?:ATen|c10|fmt|gtest|torch)/.*|onnxruntime.*)>", re.MULTILINE)


def group_by_flags(build, files):
    """Files that have no flags of their own, or several sets, come under None."""
    flags = collections.defaultdict(set)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"])].add(tuple(words[1 : words.index("-o")]))
    groups = collections.defaultdict(list)
    for file in files:
        is_plain = file.suffix == ".cpp" and len(flags[file]) == 1
        groups[flags[file].pop() if is_plain else None].append(file)
    return groups


def precompile(flags, files, header):
    """Gives the arguments with which clang-tidy uses the result."""
    if flags is None or len(files) < FEWEST_FILES:
        return []
    uses = collections.Counter(
        name for file in files for name in LIBRARIES.findall(file.read_text())
    )
    common = [name for name, count in uses.items() if count >= FEWEST_FILES]
    header.write_text("".join(f"#include <{name}>\n" for name in STANDARD + common))
    options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header", "-o", f"{header}.pch"]
    subprocess.run(["clang++-22", *flags, *options, header], check=True)
    return ["--extra-arg=-include-pch", f"--extra-arg={header}.pch"]


def main(build, jobs, *names):
    build = Path(build)
    # That folder is for files that only the cross-builds compile.
    command = [
        "clang-tidy",
        "-p",
        build,
        "--quiet",
        f"--extra-arg=-isystem{build}/../.deps/build/include",
    ]
    groups = group_by_flags(build, [Path(name).absolute() for name in names])
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(int(jobs)) as pool:
        headers = [Path(folder, f"{number}.h") for number in range(len(groups))]
        extras = pool.map(precompile, groups, groups.values(), headers)
        runs = [
            [*command, *extra, file]
            for extra, files in zip(extras, groups.values())
            for file in files
        ]
        return any(list(pool.map(subprocess.call, runs)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
