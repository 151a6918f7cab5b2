"""The tests that use a GPU where there is one, then the benchmarks. Offline, without ComfyUI, nothing installed."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
TESTS = ["tests/core/test_generate.py", "tests/core/test_demo.py", "tests/training/test_runs.py"]
TESTS += ["tests/expand/test_local.py"]
COMMANDS = [
    ["benchmarks/table.py", "--parts", "speed", "resident"],
    *([f"benchmarks/{name}.py"] for name in ("vae", "lora_step", "lora_memory", "expand", "fusion")),
    ["benchmarks/step.py", "--references", "1", "--sizes", "1024"],
    ["-m", "pytest", "-q", *TESTS, "-k", "not two_processes and not sigkill and not recipe"],
]

if __name__ == "__main__":
    # TF32 would round the float32 comparisons with diffusers.
    environment = os.environ | {"PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1", "NVIDIA_TF32_OVERRIDE": "0"}
    sys.exit(max(subprocess.call([sys.executable, *command], cwd=ROOT, env=environment) for command in COMMANDS))
