"""The `celltune` command. Each subcommand imports what it needs only when it runs."""

import click

from celltune.cli.advise import advise
from celltune.cli.demo import demo
from celltune.cli.emulate import emulate
from celltune.cli.plumbing import Group
from celltune.cli.predict import predict
from celltune.cli.run import run


@click.group(cls=Group, commands=[advise, predict, run, emulate, demo])
@click.version_option(package_name="celltune")
def main() -> None:
    """Find the settings that make an NB-IoT modem last longest or answer fastest."""
