"""The models that could be downloaded, for the bar that lists what a workflow lacks (web/models.js)."""

from aiohttp import web
from server import PromptServer

from ...fibo_model.checkpoint.download import SOURCES
from ..folders import has_model


async def _absent(_: web.Request) -> web.Response:
    absent = ((name, source) for name, source in SOURCES.items() if not has_model(name))
    return web.json_response(
        [{"name": name, "bytes": round(each.size), "page": each.page, "licence": each.licence} for name, each in absent]
    )


def register_models() -> None:
    PromptServer.instance.routes.post("/fibo/models")(_absent)
