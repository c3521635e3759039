"""`enso serve` and `enso report`."""

import argparse
import importlib.util
import ipaddress
import logging
import socket
import sys
from pathlib import Path

from enso.cli import flags
from enso.errors import ConfigError, require


def add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine alone")
    parser.add_argument(
        "--port", type=flags.whole_number(0, 65535), default=8000, help="default: 8000; 0 picks a free one"
    )
    flags.add_checkpoint(parser)
    parser.add_argument("--blank", metavar="MARK", help="of a table: a further mark for a hidden cell")


def run_serve(options: argparse.Namespace) -> int:
    """Watch the solver in a local web page."""
    require(importlib.util.find_spec("flask"), "`enso serve` needs Flask, from the extra `web`: pip install flask")
    from werkzeug.serving import make_server

    from enso.runs.folder import SHIPPED
    from enso.tasks.records import Records
    from enso.tasks.table import Table
    from enso.web.app import create_app
    from enso.web.records import create_records_app
    from enso.web.table import create_table_app

    solver = flags.load_model(name := options.checkpoint or "shipped")
    is_table = isinstance(solver.task, Table)
    require(is_table or options.blank is None, "--blank is for a model that was trained on a table.")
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
        hosts = {host, "localhost", "127.0.0.1"} if is_local else None
        if isinstance(solver.task, Records):
            app = create_records_app(solver, Path(name).name, hosts)
        elif is_table:
            app = create_table_app(solver, Path(name).name, hosts, options.blank)
        else:
            others = {other: flags.load_model(other) for other in SHIPPED if other not in (name, "learned")}
            app = create_app(solver, name, hosts, others)
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        if not is_local:
            print("Warning: the page has no login, and other machines can reach it.", file=sys.stderr)
        print(f"Serving on http://{host}:{port} (Ctrl-C stops it)", file=sys.stderr, flush=True)
        make_server(address, port, app, threaded=True, fd=listener.fileno()).serve_forever()
    return 0


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN_OR_SWEEP_FOLDER")
    flags.add_plugin(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: report.html in the first folder")
    parser.add_argument(
        "--axes", nargs=2, metavar="KEY", help="the heat map's keys (default: the first two that differ)"
    )


def run_report(options: argparse.Namespace) -> int:
    """Compare runs or a sweep in one HTML file, with the plots as PNG, and a table as Markdown, LaTeX and CSV."""
    from enso.report.history import find_histories
    from enso.report.page import write_report

    out = options.out or options.folders[0] / "report.html"
    require(out.suffix.lower() in (".html", ".htm"), "--out must end in .html")
    plots = write_report(find_histories(options.folders), out, options.axes)
    print(f"Wrote {out}, and its plots in {plots}", file=sys.stderr)
    if (table := out.with_name(f"{out.stem}_table.md")).exists():
        print(f"Its table is in {table}, and beside that as .tex and .csv", file=sys.stderr)
    return 0
