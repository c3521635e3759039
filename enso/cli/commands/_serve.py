"""Watch the solver in a local web page."""

import argparse
import importlib.util
import ipaddress
import logging
import socket
import sys

import enso
from enso.cli.commands import _flags as flags
from enso.errors import ConfigError, require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine alone")
    parser.add_argument(
        "--port", type=flags.whole_number(0, 65535), default=8000, help="default: 8000; 0 picks a free one"
    )
    flags.add_checkpoint(parser)


def run(options: argparse.Namespace) -> int:
    require(importlib.util.find_spec("flask"), "`enso serve` needs Flask, from the extra `web`: pip install flask")
    from werkzeug.serving import make_server

    from enso.results.runs import SHIPPED
    from enso.web.app import create_app

    name = options.checkpoint or "shipped"
    solver, others = enso.load(name), {other: enso.load(other) for other in SHIPPED if other != name}
    try:
        listener = socket.create_server(
            (options.host, options.port), family=socket.AF_INET6 if ":" in options.host else socket.AF_INET
        )
    except OSError as error:
        raise ConfigError(f"Cannot listen on {options.host} port {options.port}: {error.strerror}") from None
    with listener:
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        host = f"[{options.host}]" if ":" in options.host else options.host
        app = create_app(solver, name, {host, "localhost", "127.0.0.1"} if is_local else None, others)
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        if not is_local:
            print("Warning: the page has no login, and other machines can reach it.", file=sys.stderr)
        print(f"Serving on http://{host}:{port} (Ctrl-C stops it)", file=sys.stderr, flush=True)
        make_server(address, port, app, threaded=True, fd=listener.fileno()).serve_forever()
    return 0
