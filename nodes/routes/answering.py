"""A route that answers with JSON, computed off the server's own thread."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from ...fibo_model.errors import FiboError


def json_route(answer: Callable[[bytes], Any], limit: int) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        if request.content_length is None or request.content_length > limit:
            return web.json_response({"error": f"This is over the limit of {limit:,} bytes."}, status=413)
        try:
            return web.json_response(await asyncio.to_thread(answer, await request.read()))
        except FiboError as error:
            return web.json_response({"error": str(error)}, status=400)

    return handle
