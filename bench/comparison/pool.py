"""Runs jobs in processes of their own: many prepare at once, and one at a time is timed.

While a worker has its turn, all others are stopped, so it has the host and the GPU to itself.
"""

import contextlib
import fcntl
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection, wait
from typing import Any

Figure = dict[str, Any]
Turn = Callable[[], contextlib.AbstractContextManager[None]]
Measure = Callable[[str, Turn], Figure]  # prepares a row, and times it inside `with turn():`

READY, DONE = "ready", "done"
TUNING_LOCK = "ANYDNN_TUNING_LOCK"  # names a file that a tuner locks while it times kernels


@dataclass(frozen=True)
class Job:
    section: str
    column: str
    rows: list[str]
    measure: Measure
    environment: dict[str, str] = field(default_factory=dict)
    cores: int = 1  # that it keeps busy while it prepares
    start_method: str = "fork"  # which spares a worker the imports


def _work(job: Job, pipe: Connection) -> None:
    @contextlib.contextmanager
    def turn() -> Iterator[None]:
        pipe.send(READY)
        pipe.recv()
        yield
        pipe.send(DONE)

    os.setpgrp()  # so that signals reach its own children too
    pipe.send(READY)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ.update(job.environment)
    try:
        for row in job.rows:
            pipe.send(job.measure(row, turn))
    except Exception as error:  # noqa: BLE001 (it may have spoilt the device, so the worker ends)
        traceback.print_exc()
        pipe.send({"error": f"{type(error).__name__}: {error}"[:400]})


class Worker:
    def __init__(self, job: Job) -> None:
        self.job, self.rows = job, list(job.rows)
        self.pipe, theirs = multiprocessing.Pipe()
        context: Any = multiprocessing.get_context(job.start_method)
        self.process = context.Process(target=_work, args=(job, theirs))
        self.process.start()
        theirs.close()
        self.pipe.recv()
        self.began = time.monotonic()  # its present row, not counting others' turns

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def receive(self, seconds: float) -> Any:
        try:
            return self.pipe.recv() if self.pipe.poll(seconds) else {"error": "it took too long"}
        except (EOFError, ConnectionError):
            self.process.join(1)
            return {"error": f"its process ended with status {self.process.exitcode}"}


@dataclass
class Pool:
    record: Callable[[Figure], None]
    cores: int
    row_seconds: float  # the most for a row; a turn gets a third of that
    workers: list[Worker] = field(default_factory=list)

    def run(self, jobs: Iterator[Job], seconds: float) -> None:
        """Starts the jobs in order, and gives up what is unfinished after `seconds`."""
        with tempfile.NamedTemporaryFile() as lock:
            os.environ[TUNING_LOCK] = lock.name
            self._run(jobs, time.monotonic() + seconds)

    def _run(self, jobs: Iterator[Job], deadline: float) -> None:
        job = next(jobs, None)
        try:
            while (job or self.workers) and time.monotonic() < deadline:
                busy = sum(worker.job.cores for worker in self.workers)
                if job and (busy == 0 or busy + job.cores <= self.cores):
                    self.workers.append(Worker(job))
                    job = next(jobs, None)
                    continue
                heard = wait([worker.pipe for worker in self.workers], 1)
                for worker in list(self.workers):
                    if worker.pipe in heard or time.monotonic() > worker.began + self.row_seconds:
                        self._serve(worker)
        finally:
            for worker in self.workers:
                worker.signal(signal.SIGKILL)

    def _serve(self, worker: Worker) -> None:
        message = worker.receive(0)
        if message == READY:
            with self._others_stopped(worker):
                with contextlib.suppress(ConnectionError):  # which receive() reports
                    worker.pipe.send(READY)
                message = worker.receive(self.row_seconds / 3)
        if message == DONE:
            return
        job, now = worker.job, time.monotonic()
        place = {"section": job.section, "column": job.column, "row": worker.rows.pop(0)}
        self.record(place | message | {"took_s": round(now - worker.began, 1)})
        worker.began = now
        if "error" in message or not worker.rows:
            worker.signal(signal.SIGKILL)
            worker.pipe.close()
            self.workers.remove(worker)
            if worker.rows:
                self.workers.append(Worker(replace(job, rows=worker.rows)))

    @contextlib.contextmanager
    def _others_stopped(self, worker: Worker) -> Iterator[None]:
        others = [other for other in self.workers if other is not worker]
        with open(os.environ[TUNING_LOCK]) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # none is stopped while its tuner times a kernel
            for other in others:
                other.signal(signal.SIGSTOP)
            time.sleep(0.005)  # for the signals to arrive
        start = time.monotonic()
        yield
        for other in others:
            other.signal(signal.SIGCONT)
            other.began += time.monotonic() - start
