"""`celltune demo`."""

import click

from celltune.cli.plumbing import needs_extra


@click.command()
def demo() -> None:
    """Run the real agent against three emulated modems and a broker of its own."""
    with needs_extra("demo"):
        from celltune.cli.demo_scene import play

    play()
