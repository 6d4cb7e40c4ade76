"""One self-contained page on how a predictor was made and how well it does."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from celltune.bundle.manifest import Paging, PredictorCard
from celltune_train.predictor.dataset import Dataset
from celltune_train.predictor.fitting import Fit
from celltune_train.report import figures


def render_report(card: PredictorCard, paging: Paging, data: Dataset, fit: Fit) -> str:
    templates = Environment(
        loader=PackageLoader("celltune_train.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.filters.update(percent="{:.1%}".format, zip=zip)
    return templates.get_template("predictor.html").render(
        card=card,
        paging=paging,
        scatter=figures.predicted_against_measured(data, fit.held_out),
        knobs=figures.effect_of_knobs(data, fit.model),
    )
