"""The tests that use a GPU where there is one, then the benchmarks. Offline, and with ComfyUI only if it is there."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECONDS = 590  # what hasn't ended by then is named and left out
TESTS = ["tests/core/test_generate.py", "tests/core/test_demo.py", "tests/training/test_runs.py"]
TESTS += ["tests/expand/test_local.py"]
COMMANDS = [
    ["-m", "pytest", "-q", *TESTS, "-k", "not two_processes and not sigkill and not recipe"],
    ["benchmarks/table.py", "--parts", "speed", "resident"],
    *([f"benchmarks/{name}.py"] for name in ("expand", "vae", "lora_step", "fusion", "lora_memory")),
    ["benchmarks/step.py", "--references", "1", "--sizes", "1024"],
]
WITH_COMFYUI = [
    ["-m", "pytest", "-q", "tests/card/test_nodes.py", "--real-card", "-k", "bf16"],
    ["benchmarks/cards.py"],
]

if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    from fibo_model.cli.comfyui import find_comfyui

    # TF32 would round the float32 comparisons with diffusers.
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "NVIDIA_TF32_OVERRIDE": "0"}
    deadline, failed = time.monotonic() + SECONDS, False
    for command in COMMANDS + (WITH_COMFYUI if find_comfyui() else []):
        left = max(deadline - time.monotonic(), 0)
        try:
            subprocess.run([sys.executable, *command], cwd=ROOT, env=environment, timeout=left, check=True)
        except subprocess.SubprocessError as error:
            print(error, flush=True)
            failed = True
    sys.exit(failed)
