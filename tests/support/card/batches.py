"""What a batch uploads to a simulated card of 16 GB, beside separate runs."""

from fibo_model.batch.folder import BatchFolder
from fibo_model.batch.jobs import Job
from fibo_model.batch.runner import Runner
from fibo_model.caption import to_wire, with_scores
from fibo_model.regions.painter import PipelinePainter
from fibo_model.sampling.pipeline import Pipeline, Sampling
from support.card.memory import GIB
from support.card.miniature import CAPTION, SIZE

CARD = 15.5  # GiB, after the desktop's share


def uploads_for_rows(card, miniature, folder, rows, steps=1):
    """GiB at full scale. Separate runs are all alike, so one is measured."""
    text = CAPTION["short_description"]
    captions = [with_scores({"short_description": f"{number:04}{text[4:]}"}) for number in range(rows)]
    with card(CARD) as simulated:
        pipeline = Pipeline.load(miniature)
        pipeline.generate(captions[0], Sampling.of(pipeline.defaults, steps=steps))
        separate = rows * simulated.uploaded / GIB
        del pipeline
    with card(CARD) as simulated:
        jobs = [Job(str(n), to_wire(caption), (SIZE, SIZE), 0, str(n)) for n, caption in enumerate(captions)]
        Runner(PipelinePainter.of(Pipeline.load(miniature), steps=steps), BatchFolder(folder, {})).run(jobs)
        return separate, simulated.uploaded / GIB
