"""The input and output that commands share."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from opgen.cli.progress import working
from opgen.runtime.diagnostics import Source
from opgen.runtime.files import write_whole
from opgen.runtime.module import Module
from opgen.runtime.plugins import load_project


def natural(text: str) -> int:
    """An option's value."""
    if not 0 <= int(text) < 2**63:
        raise ValueError(text)
    return int(text)


def add_project_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project", action="append", default=[], metavar="DIR", help="use a project that is not installed"
    )


def read_input(options: argparse.Namespace) -> Source:
    """Load the projects, and read the file; `-` is standard input."""
    for folder in options.project:
        load_project(folder)
    return (
        Source.receive(sys.stdin.buffer, "<stdin>")
        if options.file == "-"
        else Source.read(Path(options.file), options.file)
    )


def read_module(options: argparse.Namespace) -> Module:
    source = read_input(options)
    with working("reading"):
        module = Module(source)
    for warning in module.warnings:
        print(warning, file=sys.stderr)
    return module


def write_output(name: str, text: str) -> None:
    if name == "-":
        sys.stdout.buffer.write(text.encode())
    else:
        write_whole(Path(name), text)
