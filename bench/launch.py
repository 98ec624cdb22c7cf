"""Runs commands side by side, and prints their wall time, peak memory and exit codes as a last line of JSON.

It is a process of its own because a child's peak memory starts at its parent's, and the harness is large.
"""

import json
import os
import sys
import time

if __name__ == "__main__":
    commands, one_core = json.loads(sys.argv[1])
    if one_core and sys.platform == "linux":
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    started = time.perf_counter()
    children = [os.posix_spawnp(command[0], command, os.environ) for command in commands]
    ended = [os.wait4(child, 0) for child in children]
    measured = {
        "seconds": time.perf_counter() - started,
        "peak_mb": sum(usage.ru_maxrss for _, _, usage in ended) * (1 if sys.platform == "darwin" else 1024) / 1e6,
        "codes": [os.waitstatus_to_exitcode(status) for _, status, _ in ended],
    }
    print("\n" + json.dumps(measured))
