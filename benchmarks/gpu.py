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
CARD_TESTS = ["tests/card/test_nodes.py", "--real-card"]
LEFT_OUT = "two_processes or sigkill or recipe or fp16 or fp32"  # slow, or for other cards
PYTEST = ["-m", "pytest", "-q", "--tb=short", "-n", "8", "-k", f"not ({LEFT_OUT})"]
BENCHMARKS = [
    "table.py --parts speed resident",
    "lora_step.py --sizes 1024",
    "redraw.py",
    "step.py --references 1 --sizes 1024",
    "vae.py",
    "expand.py",
    "fusion.py",
]

if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    from fibo_model.cli.comfyui import find_comfyui

    # TF32 would round the float32 comparisons with diffusers.
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "NVIDIA_TF32_OVERRIDE": "0"}
    deadline, failed = time.monotonic() + SECONDS, False
    tests = [*PYTEST, *TESTS, *(CARD_TESTS if find_comfyui() else [])]
    for command in (tests, *(f"benchmarks/{each}".split() for each in BENCHMARKS)):
        left = max(deadline - time.monotonic(), 0)
        print(f"{left:.0f} s left: {' '.join(command)}", flush=True)
        try:
            subprocess.run([sys.executable, *command], cwd=ROOT, env=environment, timeout=left, check=True)
        except subprocess.SubprocessError as error:
            print(error, flush=True)
            failed = True
    sys.exit(failed)
