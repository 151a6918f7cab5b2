"""A writer run's settings: the inputs of FIBO Train Writer, and the keys of `fibo train-writer --config`."""

import re
from typing import Literal

from pydantic import Field

from ...errors import FiboError
from ..config import LoopSettings, setting

TASKS = ("generate", "refine", "inspire")


class WriterConfig(LoopSettings):
    steps: int = setting(300, 1, 10_000_000, "Optimizer steps for each part.")
    full: bool = Field(False, description="Train every weight instead of a LoRA.")
    tasks: str = Field(
        "", description="Some of generate, refine and inspire; one named twice gets twice the share. If empty, all."
    )
    parts: Literal["apart", "together"] = Field(
        "apart", description="As in the paper, the image task is trained apart from the text tasks, and then merged."
    )
    seeds: int = setting(2, 1, 16, "Each part is trained with this many seeds, and all are merged.")
    plan_weight: float = setting(
        1.0, 0, 100, "How much each token of a Refine's plan counts in the loss. Raise it if the wrong object changes."
    )

    def task_groups(self, has_vision: bool) -> list[tuple[str, ...]]:
        named = re.findall(r"[^\s,;]+", self.tasks.lower())
        if unknown := [name for name in named if name not in TASKS]:
            raise FiboError(f"tasks has {unknown[0][:40]!r}. It takes {', '.join(TASKS)}.")
        if "inspire" in named and not has_vision:
            raise FiboError("This model can't see images, so it can't learn inspire.")
        tasks = tuple(sorted(named, key=TASKS.index)) or TASKS[: 2 + has_vision]
        apart = [tuple(task for task in tasks if (task == "inspire") == sees) for sees in (False, True)]
        return [tasks] if self.parts == "together" else [*filter(None, apart)]
