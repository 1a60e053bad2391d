import pytest


@pytest.fixture
def rig(apache, rig):
    """Faults need the real broker, which also lets a dead worker's session end sooner than by default."""
    rig.sojourn.env["SOJOURN_KAFKA_HEARTBEAT_INTERVAL_MS"] = "300"
    rig.sojourn.env["SOJOURN_KAFKA_SESSION_TIMEOUT_MS"] = "4000"
    return rig


@pytest.fixture(params=["classic", "consumer"])
def protocol(request, rig):
    """Runs the test under each group protocol."""
    rig.sojourn.env["SOJOURN_KAFKA_GROUP_PROTOCOL"] = request.param
    if request.param == "consumer":  # the broker sets these
        del rig.sojourn.env["SOJOURN_KAFKA_HEARTBEAT_INTERVAL_MS"]
        del rig.sojourn.env["SOJOURN_KAFKA_SESSION_TIMEOUT_MS"]
