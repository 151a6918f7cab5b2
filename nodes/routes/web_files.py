"""The pack's scripts, help pages and templates, where the name of its folder has a space or an accent.

Core serves them under that name with aiohttp's static routes, which never match a prefix that needs percent-encoding.
"""

from functools import partial
from pathlib import Path

from aiohttp import web
from server import PromptServer

PACK = Path(__file__).parents[2]


async def _send(folder: Path, request: web.Request) -> web.FileResponse:
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*")}
    if request.match_info["file"] not in files:
        raise web.HTTPNotFound
    return web.FileResponse(files[request.match_info["file"]])


def register_files() -> None:
    name = "".join(f"\\U{ord(letter):08x}" for letter in PACK.name)  # a pattern with nothing for aiohttp to parse
    for prefix, folder in (("extensions", "web"), ("workflow_templates", "workflows")):
        PromptServer.instance.routes.get(f"/{prefix}/{{pack:{name}}}/{{file:.+}}")(partial(_send, PACK / folder))
