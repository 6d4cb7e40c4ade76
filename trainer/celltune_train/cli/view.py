"""What the trainer prints. Results go to standard output, and the rest to standard error."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.progress import Progress
from rich.table import Table

from celltune.bundle.folder import Bundle
from celltune.bundle.manifest import Score, Source
from celltune.cli.plumbing import console


def show_sources(sources: list[Source]) -> None:
    out = console(stderr=True)
    for source in sources:
        out.print(
            f"{source.name}: {source.rows} rows, kept {source.connections} connections "
            f"and {source.paging_bursts} paging bursts"
        )
        for reason, count in source.dropped.items():
            out.print(f"  dropped {count}: {reason}")
        for reason, count in source.blanked.items():
            out.print(f"  read {count} as unknown: {reason}")


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    with Progress(console=console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_bundle(bundle: Bundle) -> None:
    out = console()
    card = bundle.manifest.predictor
    out.print(scores_table(f"{card.runs} runs, held out", card.held_out))
    if not all(bundle.manifest.paging.bursts):
        out.print("Too few paging bursts at some ECL: those costs are the default bundle's.")
    out.print(f"onnxruntime agrees with torch within {card.export_error:.1e}.")
    out.print(f"Wrote bundle {bundle.id} and report.html to {bundle.folder}")


def scores_table(title: str, scores: Mapping[str, Score]) -> Table:
    table = Table(title, box=None, pad_edge=False)
    for heading in ("Median's error", "In 10-90% range", "Mean's bias"):
        table.add_column(heading, justify="right")
    for name, score in scores.items():
        table.add_row(
            name, f"{score.median_mape:.1%}", f"{score.coverage:.1%}", f"{score.bias:+.1%}"
        )
    return table
