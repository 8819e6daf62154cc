"""The ASGI application: the Shiny app behind a check of the Host and Origin headers."""

import ipaddress
from urllib.parse import urlsplit

from shiny import App
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from hybridopt.gui.page import create_page
from hybridopt.gui.tabs import start_session


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def create_app(loopback_only: bool = True) -> ASGIApp:
    """Return the application. It rejects cross-origin requests and, if `loopback_only`, DNS rebinding."""
    shiny_app = App(create_page(), start_session)

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        handler: ASGIApp = shiny_app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host, origin = headers.get("host", ""), headers.get("origin")
            is_foreign_host = loopback_only and not is_loopback(urlsplit(f"//{host}").hostname)
            if is_foreign_host or (origin and urlsplit(origin).netloc != host):
                handler = PlainTextResponse("Forbidden", 403) if scope["type"] == "http" else WebSocketClose()
        await handler(scope, receive, send)

    return handle_request
