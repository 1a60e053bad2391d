"""`sojourn`, with the peer in place of its inference or with no cache of states.

python -m benchmarks.stream.variant [--trees FILE] [--cold] run ...
"""

from pathlib import Path
from typing import Any

import click

from worker import cli
from worker.ingest import pipeline
from worker.ingest.states import States
from worker.store import journeys


def install_peer(trees: Path) -> None:
    """The peer predicts just before a batch's scores are written."""
    from benchmarks.stream.peer import Peer

    peers: list[Peer] = []
    write = journeys.write

    def scorer(*arguments: Any) -> Peer:
        peers[:] = [Peer(*arguments, trees=trees)]
        return peers[0]

    def predict_and_write(*arguments: Any) -> None:
        peers[0].predict()
        write(*arguments)

    vars(pipeline)["Scorer"] = scorer
    vars(journeys)["write"] = predict_and_write


@click.command(context_settings={"ignore_unknown_options": True}, help=__doc__)
@click.option("--trees", type=click.Path(exists=True, path_type=Path))
@click.option("--cold", is_flag=True)
@click.argument("arguments", nargs=-1)
def main(trees: Path | None, cold: bool, arguments: tuple[str, ...]) -> None:
    if trees:
        install_peer(trees)
    if cold:
        vars(pipeline)["States"] = lambda scorer, room: States(scorer, 0)
    cli.main(arguments)


if __name__ == "__main__":
    main()
