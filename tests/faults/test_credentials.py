"""Passwords, certificates and tokens, right and wrong, on real servers."""

import json
import subprocess
import time

import pytest
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.services import aws, identity
from tests.services.apache_kafka import apache_kafka

pytestmark = pytest.mark.faults

RIGHT, WRONG = "correct-horse-41", "wrong-battery-97"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Self-signed for loopback, in one file with its key."""
    folder = tmp_path_factory.mktemp("tls")
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=broker -keyout key -out certificate"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names], cwd=folder, check=True, capture_output=True)
    both = folder / "both.pem"
    both.write_text((folder / "key").read_text() + (folder / "certificate").read_text())
    return both


@pytest.fixture(scope="module")
def secured(apache, certificate):
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_sojourn="{RIGHT}";'
    bearer = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings = {
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER,SCRAM-SHA-512",
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl.oauthbearer.sasl.jaas.config": f'{bearer} unsecuredLoginStringClaim_sub="b";',
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": "600000",  # or when the token expires
        "listener.name.sasl.plain.sasl.jaas.config": login,
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(certificate),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(certificate.with_name("certificate")),
    }
    with apache_kafka({"SASL": "SASL_SSL", "MUTUAL": "SSL"}, settings) as broker:
        yield broker


@pytest.fixture
def sasl(rig, secured, certificate):
    rig.bootstrap = secured.bootstrap
    secured.create_topic(rig.topic)
    return {
        "SOJOURN_KAFKA_BOOTSTRAP_SERVERS": secured.addresses["SASL"],
        "SOJOURN_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
        "SOJOURN_KAFKA_SSL_CA_LOCATION": str(certificate),
        "SOJOURN_KAFKA_SASL_MECHANISM": "PLAIN",
        "SOJOURN_KAFKA_SASL_USERNAME": "sojourn",
        "SOJOURN_KAFKA_SASL_PASSWORD": RIGHT,
    }


def assert_refused(result, *phrases):
    output = result.stdout + result.stderr
    assert result.returncode == 1, output
    assert all(phrase in output for phrase in phrases), output
    assert not any(word in output for word in (RIGHT, WRONG, "Traceback"))


def test_sasl_over_tls_and_client_certificates(rig, sasl, secured, certificate):
    early, late = rig.slices(2)
    rig.produce(early)
    log = rig.sojourn("run", "--until-caught-up", env=sasl | {"SOJOURN_KAFKA_DEBUG": "security,conf"}).stderr
    assert any("SASL" in json.loads(line)["message"] for line in log.splitlines())
    assert RIGHT not in log
    rig.produce(late)
    mutual = {
        "SOJOURN_KAFKA_BOOTSTRAP_SERVERS": secured.addresses["MUTUAL"],
        "SOJOURN_KAFKA_SECURITY_PROTOCOL": "SSL",
        **{f"SOJOURN_KAFKA_SSL_{part}_LOCATION": str(certificate) for part in ("CA", "CERTIFICATE", "KEY")},
    }
    rig.sojourn("run", "--until-caught-up", env=mutual)
    rig.assert_exact()


def test_scram(rig, sasl, secured):
    admin = AdminClient({"bootstrap.servers": secured.bootstrap})
    hashing = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    credential = UserScramCredentialUpsertion("sojourn", hashing, RIGHT.encode())
    admin.alter_user_scram_credentials([credential])["sojourn"].result(60)
    rig.produce(rig.events)
    rig.sojourn("run", "--until-caught-up", env=sasl | {"SOJOURN_KAFKA_SASL_MECHANISM": "SCRAM-SHA-512"})
    rig.assert_exact()


@pytest.fixture
def bearer(sasl):
    """Where the broker is, and nothing about signing in."""
    kept = ("SOJOURN_KAFKA_BOOTSTRAP_SERVERS", "SOJOURN_KAFKA_SSL_CA_LOCATION")
    return {name: sasl[name] for name in kept} | {"SOJOURN_KAFKA_DEBUG": "security", "no_proxy": "127.0.0.1"}


def test_tokens_from_a_provider_and_from_a_file_serve_every_client(rig, bearer, tmp_path):
    (tmp_path / "token").write_text(identity.token(600)[0] + "\n")
    with identity.provider(RIGHT) as url:
        oidc = bearer | {
            "SOJOURN_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
            "SOJOURN_KAFKA_SASL_MECHANISM": "OAUTHBEARER",
            "SOJOURN_KAFKA_SASL_OAUTHBEARER_METHOD": "oidc",
            "SOJOURN_KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL": url,
            "SOJOURN_KAFKA_SASL_OAUTHBEARER_CLIENT_ID": "sojourn",
            "SOJOURN_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET": RIGHT,
        }
        for env in (oidc, bearer | {"SOJOURN_KAFKA_SASL_OAUTHBEARER_TOKEN_FILE": str(tmp_path / "token")}):
            before = sum(rig.offsets().values())
            log = rig.sojourn("simulate", "--customers", 2, env=env).stderr
            log += rig.sojourn("run", "--until-caught-up", env=env).stderr
            assert sum(rig.offsets().values()) == sum(rig.ends().values()) > before
            assert identity.PREFIX not in log and RIGHT not in log
        wrong = oidc | {"SOJOURN_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET": WRONG}
        assert_refused(rig.sojourn("run", env=wrong, check=False), "Could not sign in to Kafka")


def test_a_functions_tokens_are_renewed(rig, bearer):
    function = {"SOJOURN_KAFKA_SASL_OAUTHBEARER_TOKEN_FUNCTION": "tests.services.identity:token"}
    worker = rig.worker(env=bearer | function)
    worker.wait_for_log("Reading partition")
    time.sleep(6)  # the first tokens have expired
    rig.produce(rig.events)
    rig.wait_caught_up(worker)
    worker.stop()
    rig.assert_exact()


def test_msks_token_reaches_the_broker(rig, bearer, monkeypatch):
    """Only MSK can accept it. Apache Kafka reads it, and answers that it is no token that it knows."""
    aws.isolate(monkeypatch)
    result = rig.sojourn("run", env=bearer | {"SOJOURN_KAFKA_SASL_MECHANISM": "AWS_MSK_IAM"}, check=False)
    assert_refused(result, "Could not sign in to Kafka", "invalid_token")
    assert aws.SECRET not in result.stderr
    assert "aHR0cHM6Ly9r" not in result.stderr, "how each of its tokens begins"


def test_a_wrong_kafka_password(rig, sasl):
    result = rig.sojourn("run", env=sasl | {"SOJOURN_KAFKA_SASL_PASSWORD": WRONG}, check=False)
    assert_refused(result, "Could not sign in to Kafka", "SOJOURN_KAFKA_SASL_")


def test_a_broker_that_is_not_trusted(rig, sasl):
    result = rig.sojourn("run", env=sasl | {"SOJOURN_KAFKA_SSL_CA_LOCATION": ""}, check=False)
    assert_refused(result, "Could not sign in to Kafka", "certificate")


def test_a_wrong_postgres_password(rig):
    postgres = rig.world.postgres
    rules = postgres.data / "pg_hba.conf"
    rules.write_text("local all guarded scram-sha-256\n" + rules.read_text())
    rig.world.administer(f"CREATE ROLE guarded LOGIN SUPERUSER PASSWORD '{RIGHT}'", "SELECT pg_reload_conf()")
    rig.produce(rig.events)

    def run(password):
        url = postgres.url_of(rig.database, f"guarded:{password}")
        return rig.sojourn("run", "--until-caught-up", env={"SOJOURN_DATABASE_URL": url}, check=False)

    assert_refused(run(WRONG), "password authentication failed", "SOJOURN_DATABASE_URL")
    assert RIGHT not in run(RIGHT).stderr
    rig.assert_exact()
