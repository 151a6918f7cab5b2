"""The routes of the blind vote's page, web/vote. Until the last vote, nothing that they send tells the sets apart."""

from aiohttp import web
from pydantic import BaseModel, NonNegativeInt, ValidationError
from server import PromptServer

from ...fibo_model.errors import FiboError
from ...fibo_model.evaluate.study import Choice, Study
from ..folders import studies_folder

MAX_BALLOT = 200  # bytes


class Ballot(BaseModel):
    question: NonNegativeInt
    choice: Choice | None


async def _answer(request: web.Request) -> web.Response:
    body = await request.content.read(MAX_BALLOT) if request.method == "POST" else None
    parts = request.match_info
    try:
        study = Study(studies_folder(), parts["study"])
        if "side" in parts:  # as bytes, since a file's name and date would tell
            return web.Response(body=study.image(int(parts["question"]), parts["side"]), content_type="image/png")
        if body is not None:
            ballot = Ballot.model_validate_json(body)
            study.vote(ballot.question, ballot.choice)
    except ValidationError:
        return web.json_response({"error": "This is not a vote."}, status=400)
    except FiboError as error:
        return web.json_response({"error": str(error)}, status=404)
    cast, total = len(study.record.votes), len(study.record.order)
    # A running total would show whose side each vote went to.
    rates = [rate._asdict() | {"interval": rate.interval} for rate in study.rates] if cast == total else None
    question = {} if study.record.has_originals else {"caption": study.caption}
    return web.json_response(
        {"cast": cast, "total": total, "rates": rates} | question, headers={"Cache-Control": "no-store"}
    )


def register_voting() -> None:
    routes = PromptServer.instance.routes
    routes.get("/fibo/vote/{study}")(_answer)
    routes.post("/fibo/vote/{study}")(_answer)
    routes.get(r"/fibo/vote/{study}/{question:\d{1,6}}/{side}")(_answer)
