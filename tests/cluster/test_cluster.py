import os
import pickle
import time
from operator import call

import pytest

from worker.common import cluster, memory
from worker.common.cluster import Cluster, evenly, ready
from worker.common.errors import SojournError
from worker.store.database import connect
from worker.store.snapshots import SharedSnapshot, snapshot


def calls(workers, functions, progress=lambda _: None):
    return workers.map(ready(call), evenly(functions), progress)


def test_a_small_job_starts_no_process():
    assert set(calls(Cluster(8), [os.getpid] * 100)) == {os.getpid()}


def test_a_long_job_moves_to_other_processes_and_keeps_its_order(monkeypatch):
    monkeypatch.setattr(cluster, "WORTH_PROCESSES", 0.01)
    done, pause = [], ready(time.sleep, 0.02)()
    numbers = [ready(int, number)() for number in range(20)]
    results = list(calls(Cluster(2), [os.getpid, pause, *numbers, os.getpid], done.append))
    assert results[2:-1] == list(range(20))
    assert results[0] == os.getpid() != results[-1]
    assert done == [number / 23 for number in range(1, 24)]
    with pytest.raises(SojournError, match="child process was killed"):
        list(calls(Cluster(2), [os.getpid, pause, ready(os._exit, 1)()]))


def test_a_long_job_stays_in_its_process_where_two_more_would_not_fit(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 1.9 * cluster.PROCESS_BYTES)
    monkeypatch.setattr(cluster, "WORTH_PROCESSES", 0.01)
    functions = [os.getpid, ready(time.sleep, 0.02)(), *[os.getpid] * 20]
    assert set(calls(Cluster(16), functions)) == {os.getpid(), None}


def test_an_address_with_a_password_is_not_repeated():
    with pytest.raises(SojournError, match="no user or password") as refusal:
        list(calls(Cluster(address="tcp://ann:hunter2@127.0.0.1:1"), [os.getpid]))
    assert "hunter2" not in str(refusal.value)


def test_another_process_sees_the_database_as_the_first_did(database_url):
    engine = connect(database_url)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE numbers AS SELECT 1")
    with snapshot(engine) as first:
        handed = pickle.dumps(SharedSnapshot.of(first))
        with engine.begin() as connection:
            connection.exec_driver_sql("INSERT INTO numbers VALUES (2)")
        with pickle.loads(handed).connect() as second:
            assert second.exec_driver_sql("TABLE numbers").all() == [(1,)]
            assert second.exec_driver_sql("SHOW jit").scalar() == "off"
    engine.dispose()
