"""`fibo evaluate`."""

from argparse import Namespace
from functools import cache, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..batch.folder import BatchFolder
from ..batch.jobs import Job
from ..caption import to_wire, with_scores
from ..caption.library import MENTION
from ..errors import FiboError
from ..evaluate.benchmarks import Prompt, is_shown, read_prompts, score_lines
from ..evaluate.check import Sight, look
from ..expand.operations import write_caption
from ..expand.quotes import outside_quotes
from ..expand.request import BadAnswer, Request
from ..files.answers import remembered
from ..files.atomic import atomic
from ..files.images import read_image
from ..files.ownership import require_replaceable
from ..sampling.sizes import check_size
from .batch import draw_jobs, take_own_gpu
from .loading import load_pipeline
from .pictures import remark
from .writing import open_writer, writer_source

GENEVAL_SAMPLES = 4
SCORES, SCORES_MARK = "our-scores.txt", "Our score, by Check"


def _first(prompts: list[Prompt], limit: int | None) -> list[Prompt]:
    """Of each category."""
    categories = dict.fromkeys(prompt.category for prompt in prompts)
    return [each for name in categories for each in [p for p in prompts if p.category == name][:limit]]


def _captions(args: Namespace, prompts: list[Prompt]) -> list[str]:
    """A prompt that the writer refuses is drawn as it is, so that it still counts."""
    writer = cache(partial(open_writer, args.vlm))

    def written(prompt: Prompt) -> str | None:
        text = outside_quotes(prompt.text, partial(MENTION.sub, r"\1"))
        try:
            return to_wire(write_caption(writer(), Request("generate", text, seed=args.seed)).caption)
        except BadAnswer as error:
            remark(f"{prompt.image(0)} is drawn from its prompt alone: {error}")
            return None

    def caption(prompt: Prompt) -> str:
        wire = args.vlm and remembered(
            args.out / "captions", [prompt.text, args.vlm, args.seed], partial(written, prompt)
        )
        return wire or to_wire(with_scores({"short_description": prompt.text}))

    return [*map(caption, tqdm(prompts, desc="writing", delay=1))]


def _write_text(path: Path, text: str, mark: str) -> None:
    require_replaceable(path, mark)
    with atomic(path) as file:
        file.write_text(f"{text}\n", encoding="utf-8")


def _scores(args: Namespace, folder: BatchFolder, jobs: list[tuple[Prompt, Job]]) -> list[str]:
    judge, outcomes = cache(partial(open_writer, args.judge)), []

    def seen(job: Job) -> Any:
        try:
            return look(judge(), read_image(folder.file(job))).model_dump()
        except BadAnswer as error:
            remark(f"{job.name} counts as failed: {error}")
            return None

    for prompt, job in tqdm(jobs, desc="checking", delay=1):
        sight = remembered(args.out / "checks", [folder.record(job), args.judge], partial(seen, job))
        outcomes.append((prompt, is_shown(prompt, job.caption, Sight.model_validate(sight or {}))))
    return score_lines(outcomes, args.judge)


def run(args: Namespace) -> None:
    take_own_gpu()
    prompts = _first(read_prompts(args.prompts), args.limit)
    samples = args.samples or (GENEVAL_SAMPLES if prompts[0].included else 1)
    if samples > 1 and not prompts[0].included:
        raise FiboError("PRISM-Bench takes one picture for each prompt. Leave out --samples.")
    for name in filter(None, (args.vlm, args.judge)):
        writer_source(name)
    if args.size:
        check_size(*args.size)
    for prompt in prompts:
        if prompt.metadata:
            _write_text(args.out / prompt.metadata, prompt.line, prompt.line)
    wires, pipeline = _captions(args, prompts), load_pipeline(args.model, args.lora, args.dtype)
    size = args.size or (pipeline.defaults.size,) * 2
    jobs = [
        (prompt, Job(prompt.image(sample), wire, size, (args.seed + sample) % 2**64, prompt.image(0)))
        for prompt, wire in zip(prompts, wires)
        for sample in range(samples)
    ]
    folder = draw_jobs(args, pipeline, [job for _, job in jobs])
    if folder.left_to_draw([job for _, job in jobs]):  # by another process, which will then report
        return
    if args.judge:
        _write_text(args.out / SCORES, report := "\n".join(_scores(args, folder, jobs)), SCORES_MARK)
        print(report)
    print(args.out)
