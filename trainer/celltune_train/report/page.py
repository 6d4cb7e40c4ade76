"""Self-contained HTML pages: templates filled with escaped text, and charts inlined."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure


def render(template: str, **values: object) -> str:
    templates = Environment(
        loader=PackageLoader("celltune_train.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.filters.update(percent="{:.1%}".format, zip=zip)
    return templates.get_template(template).render(values)


def data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=140)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
