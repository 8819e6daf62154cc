"""`hybridopt gui`: serve the web page."""

import argparse
import socket
import sys
import webbrowser

from hybridopt._utils.optional_imports import import_optional


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, for this machine only")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 selects a free port")
    parser.add_argument("--open", action="store_true", help="open the page in the browser")


def run_subcommand(args: argparse.Namespace) -> None:
    for module in ("shiny", "matplotlib", "ioh"):
        import_optional(module, "gui")
    import uvicorn

    from hybridopt.gui.app import create_app, is_loopback

    if not 0 <= args.port < 2**16:
        raise ValueError(f"--port is {args.port}, but must be from 0 to 65535")
    with socket.create_server((args.host, args.port)) as listener:
        host, port = listener.getsockname()
        loopback_only, url = is_loopback(host), f"http://{host}:{port}"
        if not loopback_only:
            print("The page has no login: any client that reaches this address can use it.", file=sys.stderr)
        app = create_app(loopback_only)
        print(f"{url}  (Ctrl+C stops it)", flush=True)
        if args.open:
            webbrowser.open(url)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
