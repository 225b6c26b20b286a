"""Lets a plain flytekit task report its peak memory.

flytekit loads this module whenever it is imported, through the entry point in pyproject.toml. It
is outside the flyte_oom package so that nothing else is imported unless the plugin wants a peak.
"""

import os
import sys

# Only these run a task. Its child processes may import flytekit too, and must not report.
_COMMANDS = ("pyflyte-execute", "pyflyte-map-execute")

if os.environ.get("FLYTE_OOM_PEAK_FILE") and os.path.basename("".join(sys.argv[:1])) in _COMMANDS:
    try:
        from flyte_oom._commands import measure_commands

        measure_commands()
    except Exception as error:  # Anything raised here would fail the task's "import flytekit".
        print(f"flyte-oom cannot measure this task's peak memory: {error!r}", file=sys.stderr)
