"""From records to stored events and scores, in one transaction, for `run` and `import` alike."""

from worker.events.record import Record
from worker.ingest.batch import Counts
from worker.ingest.pipeline import Pipeline

__all__ = ["Counts", "Pipeline", "Record"]
