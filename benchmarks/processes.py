"""Run the command as a user does, and watch the memory of its processes."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

MB = 1e6


class Measured(NamedTuple):
    """One run of the command. Peaks are resident bytes."""

    output: str
    notices: str
    seconds: float
    driver_peak: int
    worker_peak: int

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def command(*arguments: object, limit: float = math.inf, **environment: str) -> Measured:
    """Run `swarmcluster ARGUMENTS`, without Prefect, with Python's bytecode cached as is usual.

    It is stopped after `limit` seconds.
    """
    line = [sys.executable, "-m", "swarmcluster", *map(str, arguments)]
    environment = os.environ | {"PREFECT_API_URL": "", "PYTHONDONTWRITEBYTECODE": ""} | environment
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as notices:
        started = time.perf_counter()
        driver = psutil.Popen(line, stdout=output, stderr=notices, env=environment)
        peaks: dict[int, int] = {}
        watched, due = [driver], started + 1
        while driver.poll() is None:
            with suppress(psutil.Error, OSError):
                if time.perf_counter() > due:  # listing children is slow
                    watched, due = [driver, *driver.children(recursive=True)], due + 1
                for process in watched:
                    peaks[process.pid] = max(peaks.get(process.pid, 0), _peak(process))
            if time.perf_counter() > started + limit:
                driver.kill()
                raise subprocess.TimeoutExpired(line, limit)
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        output.seek(0)
        notices.seek(0)
        if driver.returncode:
            raise subprocess.SubprocessError(notices.read().strip().splitlines()[-1])
        own = peaks.pop(driver.pid, 0)
        return Measured(output.read(), notices.read(), seconds, own, max(peaks.values(), default=0))


def _peak(process: Any) -> int:
    """Linux keeps the true peak. Elsewhere there is only the present."""
    if sys.platform == "linux":
        with open(f"/proc/{process.pid}/status") as status:
            return sum(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return int(process.memory_info().rss)
