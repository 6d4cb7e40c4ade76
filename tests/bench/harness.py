"""What the benchmarks share. Importing it also puts the tests' `support` on the path."""

import argparse
import json
import os
import platform
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


def main(measure, description):
    """Run `measure`, and print its figures as lines or as one JSON object."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true")
    as_json = parser.parse_args().json
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    figures = _rounded({**measure(), "machine": machine})
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        print(*(f"{key}: {value}" for key, value in figures.items()), sep="\n")


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
