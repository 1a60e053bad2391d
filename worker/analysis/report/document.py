"""The page: findings first, then a section for each picture."""

from functools import partial
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from worker.analysis.promotions.estimate import Question
from worker.analysis.report import contexts
from worker.analysis.report.calibration import calibration
from worker.analysis.report.convergence import convergence
from worker.analysis.report.discounts import discounts
from worker.analysis.report.heat_map import heat_map
from worker.analysis.report.journey import one_journey
from worker.analysis.report.markup import Section, tag
from worker.analysis.report.preferences import preferences
from worker.analysis.report.returns import returns
from worker.analysis.report.sample import Sample
from worker.analysis.report.source import Source
from worker.analysis.report.words import date, percent
from worker.progress import Stages
from worker.spelling import count

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_PROVISIONAL = (
    "The fit behind this report did not converge. Treat the contexts and preferences as provisional, "
    "and their intervals as too narrow."
)


def report(source: Source, title: str, question: Question, progress: Stages) -> bytes:
    """The same source gives the same bytes."""
    model = source.model
    sample = Sample(source, partial(progress, "Replaying journeys"))
    progress("Drawing", 0.0)
    sections = {
        "Kinds of journey": contexts.shares(model, sample),
        "What sets each context apart": heat_map(model),
        "What customers prefer": preferences(model),
        "Contexts per customer": contexts.per_customer(model, sample),
        "One journey, step by step": one_journey(model, sample, question.price_field),
        "Discounts": discounts(source, question),
        "Coming back": returns(sample.absences, model.visits.idle),
        "Do the forecasts come true?": calibration(model, sample),
        "Did the fit settle?": convergence(model),
    }
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", content="width=device-width, initial-scale=1", name="viewport"),
        tag("title", title),
        tag("link", rel="icon", href="data:,"),
        tag("style", files(__package__).joinpath("style.css").read_text("utf-8")),
    )
    body = tag(
        "body",
        _header(source, sample, title),
        tag(
            "main",
            _summary(sections),
            None if model.converged else tag("p.caution", _PROVISIONAL),
            (
                tag("section", tag("h2", heading), section.body, id=f"part-{number}")
                for number, (heading, section) in enumerate(sections.items(), 1)
            ),
        ),
        tag(
            "footer",
            f"Made by Sojourn from model {source.version} (variant {model.variant}), which was fitted on "
            f"{count(model.journeys, 'journey')} up to {date(model.data_end)}. A journey is one customer's "
            "searches and clicks towards one purchase. Ranges are 95% intervals. Contexts and preferences "
            "follow Padilla, Ascarza and Netzer, “The Customer Journey as a Source of Information”.",
        ),
    )
    return b"<!doctype html>\n" + tostring(tag("html", head, body, lang="en"), "utf-8", method="html")


def _header(source: Source, sample: Sample, title: str) -> Element:
    if not sample.trips:
        return tag(
            "header", tag("h1", title), tag("p", "No journeys are stored, so only the model is described.")
        )
    figures = {"customers": f"{sample.customers:,}", "journeys": f"{len(sample.trips):,}"}
    if purchases := sum(trip.purchased for trip in sample.trips):
        figures |= {
            "ended in a purchase": f"{purchases:,}",
            "conversion so far": percent(purchases / len(sample.trips)),
        }
    period = f"{date(sample.started_at)} to {date(source.now)}"
    return tag(
        "header",
        tag("h1", title),
        tag("p", period, " · a random sample of customers" * source.sampled),
        tag("ul.totals", (tag("li", tag("b", value), " ", name) for name, value in figures.items())),
    )


def _summary(sections: dict[str, Section]) -> Element | None:
    findings = [
        tag("li", tag("a", headline, href=f"#part-{number}"), " ", tag("span", detail))
        for number, section in enumerate(sections.values(), 1)
        for headline, detail in section.findings
    ]
    return tag("ul.findings", findings) if findings else None
