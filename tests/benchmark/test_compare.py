import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from comparison.pool import Job, Pool

COMPARE = Path(__file__).parents[2] / "bench/compare.py"


def compare(*arguments):
    path = os.pathsep.join([os.environ["ANYDNN_PROGRAMS"], os.environ["PATH"]])
    command = [sys.executable, COMPARE, *arguments]
    environment = os.environ | {"PATH": path}
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def pooled(jobs, row_seconds):
    found = []
    Pool(found.append, 2, row_seconds).run(iter(jobs), seconds=120)
    return {figure["row"]: figure for figure in found}


def test_a_row_that_fails_crashes_or_hangs_costs_only_itself():
    def measure(row, turn):
        with turn():
            if row == "crashes":
                os.kill(os.getpid(), signal.SIGKILL)
            if row == "hangs":
                time.sleep(100)
        return {"value": 1 / len(row)}

    rows = ["", "a", "crashes", "ab", "hangs", "abcd"]
    found = pooled([Job("section", "column", rows, measure)], row_seconds=9)
    assert [found[row].get("value") for row in rows] == [None, 1, None, 0.5, None, 0.25]
    assert "ZeroDivisionError" in found[""]["error"]
    assert "status -9" in found["crashes"]["error"]
    assert "too long" in found["hangs"]["error"]


def test_others_are_stopped_during_a_turn_and_go_on_after_it(tmp_path):
    def waits(row, turn):
        (tmp_path / "draft").write_text(str(os.getpid()))
        (tmp_path / "draft").rename(tmp_path / "pid")
        while not (tmp_path / "timed").exists():
            time.sleep(0.01)
        return {}

    def watches(row, turn):
        while not (tmp_path / "pid").exists():
            time.sleep(0.01)
        status = Path("/proc", (tmp_path / "pid").read_text(), "status")
        with turn():
            while "(stopped)" not in status.read_text():
                time.sleep(0.01)
        (tmp_path / "timed").touch()
        return {}

    jobs = [Job("section", "column", [job.__name__], job) for job in (waits, watches)]
    found = pooled(jobs, row_seconds=60)
    assert [found[row].get("error") for row in ("waits", "watches")] == [None, None]


def test_a_run_checks_every_interface_and_resumes(tmp_path):
    path = tmp_path / "figures.jsonl"
    choices = ["operations/*:cpu/conv2d+tiny,pad+grad+tiny", "kernels/cpp:cpu/matmul_f32_4096"]
    first = compare("run", path, *choices, "--peer", "cpu")
    assert first.returncode == 0, first.stderr
    assert "TFLOP/s" in first.stdout and first.stdout.count("µs to record") == 2
    assert "unchecked" not in first.stdout
    figures = read(path)
    assert len(figures) == 4 + 2 + 2

    spoilt = next(figure for figure in figures if figure["column"] == "c:cpu")
    spoilt["result"] = [value * 1.001 for value in spoilt["result"]]
    kept = [figure for figure in figures if figure["column"] != "script:cpu"]
    path.write_text("".join(json.dumps(figure) + "\n" for figure in kept))
    second = compare("run", path, *choices, "--peer", "cpu")
    assert second.returncode == 1
    assert "operations/c:cpu/conv2d+tiny: it differs from the reference by 0.001" in second.stderr
    assert [figure["column"] for figure in read(path)[len(kept) :]] == ["script:cpu"] * 2


def test_the_report_judges_the_faster_level(tmp_path):
    place = {"section": "kernels", "row": "matmul_f16_4096"}
    figures = [
        {"column": "torch", "batches_ms": [1, 1, 9]},
        {"column": "cpp:vulkan", "batches_ms": [8, 8, 2, 2, 8], "ms": 8, "tflops": 75},
    ]
    path = tmp_path / "figures.jsonl"
    path.write_text("".join(json.dumps(place | figure) + "\n" for figure in figures))
    row = "| 1 ms, 600 TFLOP/s, 100% | 2 ms or 8 ms (0.50x), 300 TFLOP/s, 50% |"
    assert row in compare("report", path).stdout


def test_a_choice_that_matches_nothing_is_refused(tmp_path):
    outcome = compare("run", tmp_path / "figures.jsonl", "kernels/cpp:vulkn")
    assert outcome.returncode == 1 and "nothing matches 'kernels/cpp:vulkn'" in outcome.stderr
