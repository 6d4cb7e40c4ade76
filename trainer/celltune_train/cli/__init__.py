"""The `celltune-train` command."""

from pathlib import Path

import click

from celltune.cli.plumbing import Group, json_option, needs_extra, print_json


@click.group(cls=Group)
@click.version_option(package_name="celltune")
def main() -> None:
    """Turn measurements of NB-IoT connections into bundles that gateways run."""


@main.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="The bundle's folder.",
)
@click.option("--seed", default=0, type=click.IntRange(0, 2**32 - 1), help="Fixes the result.")
@json_option
def fit(files: tuple[Path, ...], out: Path, seed: int, as_json: bool) -> None:
    """Train a predictor on measurement FILES, and write a bundle with report.html."""
    with needs_extra("train"):
        from celltune_train.cli import view
        from celltune_train.data.table import read_measurements

        measurements = read_measurements(files)
        view.show_sources(measurements.sources)
        # Imported only now, so that a bad file is refused without waiting for torch.
        from celltune_train.pipeline import fit_bundle

    with view.progress("Training") as progress:
        bundle = fit_bundle(measurements, out, seed, progress)
    if as_json:
        print_json({"bundle": bundle.id, "folder": str(out), "manifest": bundle.manifest})
    else:
        view.show_bundle(bundle)
