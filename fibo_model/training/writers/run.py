"""One part of a writer's training: some of the tasks, with one seed."""

from itertools import groupby
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import nn

from ...checkpoint.files import Tensors, write_tensors
from ...expand.local.trained import Pairs, adapted
from ...expand.local.writer import LocalWriter
from ...sampling.placement import GIB
from ..adapters import new_pair
from ..batches import epoch_order
from ..examples import Example
from ..loop import Monitor, Run
from ..optimizing import Optimization
from ..parallel import all_reduce_sum
from ..run_folder import RunFolder
from .config import WriterConfig
from .lessons import Lesson, Tokens, answer_losses, answer_text, lesson_of
from .teachers import Teacher

MAX_KEPT_BYTES = 2 * GIB  # of pictures, as the model's processor has prepared them


def lora_layers(writer: LocalWriter) -> dict[str, Any]:
    """The language model's linear layers, without its head, and those that lead from the vision tower to it."""
    layers = ((name, layer) for name, layer in writer.model.named_modules() if isinstance(layer, nn.Linear))
    is_left_out = "lm_head", "vision_tower.", "vision_model.", "visual.blocks.", "audio_tower."
    return {name: layer for name, layer in layers if not any(part in name for part in is_left_out)}


class Classroom:
    """What the parts share: the model, the examples and their teacher."""

    def __init__(self, writer: LocalWriter, examples: list[Example], teacher: Teacher) -> None:
        self.writer, self.examples, self.teacher = writer, examples, teacher
        self.pictures, self.room = dict[str, dict[str, Any]](), MAX_KEPT_BYTES

    def tokens(self, lesson: Lesson) -> Tokens:
        key = lesson.picture.digest if lesson.picture and not lesson.text else ""
        prompt = self.pictures.get(key) or {name: x.cpu() for name, x in self.writer.prompt(lesson.request()).items()}
        if key and key not in self.pictures and self.room > 0:
            self.pictures[key], self.room = prompt, self.room - sum(x.nbytes for x in prompt.values())
        text = answer_text(lesson.answer, lesson.caption)
        plan = text.partition('",')[0] if lesson.caption else ""
        return Tokens(prompt, self.writer.answer(text), self.writer.count(plan))


class WriterRun(Run):
    config: WriterConfig

    def __init__(
        self, classroom: Classroom, tasks: tuple[str, ...], config: WriterConfig, files: RunFolder, monitor: Monitor
    ) -> None:
        super().__init__(config, classroom.writer.device, monitor)
        self.classroom, self.tasks, self.files = classroom, tasks, files
        self.result_name = f"{'-'.join(dict.fromkeys(tasks))}-seed-{config.seed}"
        self.pairs: Pairs = {}

    def prepare(self, first_step: int) -> Optimization:
        writer, generator = self.classroom.writer, torch.Generator().manual_seed(self.config.seed)
        if self.config.full:
            self.trained = dict(writer.model.requires_grad_(True).named_parameters())
            return Optimization(self.trained, self.config)
        for name, layer in lora_layers(writer).items():
            down, up = (nn.Parameter(half.to(self.device)) for half in new_pair(layer, self.config.rank, generator))
            self.pairs[name] = down, up
        halves: Any = {
            f"{name}.{x}": half for name, pair in self.pairs.items() for x, half in zip(("down", "up"), pair)
        }
        self.trained = halves
        return Optimization(self.trained, self.config)

    def _tokens_at(self, position: int) -> Tokens:
        classroom, seed = self.classroom, self.config.seed
        turn, task = divmod(position, len(self.tasks))
        epoch, index = divmod(turn, len(classroom.examples))
        example = classroom.examples[epoch_order(seed, epoch, len(classroom.examples))[index]]
        return classroom.tokens(lesson_of(example, self.tasks[task], classroom.teacher, Random(f"{seed} {position}")))

    def backward(self, step: int) -> float:
        positions = range(step * self.total_batch + self.rank, (step + 1) * self.total_batch, self.processes)
        mine = sorted(map(self._tokens_at, positions), key=lambda each: (each.kind, each.length))
        loss, size, writer = torch.zeros((), device=self.device), self.config.batch_size, self.classroom.writer
        with adapted(writer.model, self.pairs):
            for group in ([*group] for _, group in groupby(mine, key=lambda each: each.kind)):
                for first in range(0, len(group), size):
                    losses = answer_losses(writer, group[first : first + size], self.config.plan_weight)
                    share = losses.sum() / len(mine)
                    share.backward()
                    loss += share.detach()
        for weight in self.trained.values() if self.processes > 1 else ():  # another process may have had a picture
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        return float(all_reduce_sum(loss)) / self.processes

    def write(self, path: Path, steps_done: int) -> None:
        if self.rank == 0:
            weights: Tensors = {name: weight.cpu() for name, weight in self.trained.items()}
            write_tensors(path, weights)
