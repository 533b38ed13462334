"""The `gpuprof-nb` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from gpuprof_nb import __version__
from gpuprof_nb.errors import ProfileError


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if said := options.action(options):
            print(said.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)
    except ProfileError as error:
        print(f"gpuprof-nb: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpuprof-nb", description="The profiler for GPU work in notebooks.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    report = commands.add_parser("report", help="print a saved profile")
    report.add_argument("file")
    report.add_argument("--style", default="summary", help="summary or timemory")
    report.set_defaults(action=_report)

    export = commands.add_parser("export", help="write a saved profile in another format")
    export.add_argument("file")
    export.add_argument("out")
    export.add_argument("--format", help="html or txt; by default the suffix decides")
    export.set_defaults(action=_export)

    avail = commands.add_parser("avail", help="list the components, and why any is unavailable")
    avail.add_argument("-s", "--settings", action="store_true", help="list the settings, and where each value came from")
    avail.set_defaults(action=_avail)
    return parser


def _report(options: argparse.Namespace) -> str:
    from gpuprof_nb.api.loading import load

    return load(options.file).text(options.style)


def _export(options: argparse.Namespace) -> None:
    from gpuprof_nb.api.loading import load

    load(options.file).export(options.out, options.format)


def _avail(options: argparse.Namespace) -> str:
    from gpuprof_nb.api import catalogue

    return catalogue.settings_text() if options.settings else catalogue.components_text()
