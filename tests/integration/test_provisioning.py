"""The deployment guide's steps on Mosquitto with TLS, and the error for each mistake."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import ppdm_net
from tests.support import memory
from tests.support.environment import HEART, needs_mosquitto
from tests.support.processes import PPDM, get_free_port, run_cli, start_process, wait_for_port
from tests.support.sessions import assert_same_model, write_file

pytestmark = needs_mosquitto
TWO_PARTIES = "--allow=two-parties"
PARTY_SESSION = "d/party-1/session.toml"


def provision_parties(party_count, port):
    path = ppdm_net.split(HEART, task="c45", partition="horizontal", parties=party_count, out=f"s{party_count}")
    run_cli("provision", path, "--broker", f"mqtts://localhost:{port}", "--bind", "127.0.0.1", "--out", "d")
    for data_path in path.parent.glob("*.csv"):
        shutil.copy(data_path, f"d/{data_path.stem}")
    return path


@pytest.fixture
def port():
    port = get_free_port()
    provision_parties(2, port)
    return port


@contextmanager
def start_provisioned_broker(port, *config_lines):
    config_path = Path("d/broker/mosquitto.conf")
    config_path.write_text("\n".join([config_path.read_text(), *config_lines, ""]))
    with start_process("d/broker/start.sh") as process:
        wait_for_port(port, process)
        yield process


def run_deployed_roles(party_count):
    commands = {
        f"party-{number}": ["party", "--name", f"party-{number}", TWO_PARTIES] for number in range(1, party_count + 1)
    }
    with ExitStack() as stack:
        processes = [
            stack.enter_context(start_process(*PPDM, *command, "session.toml", "--out", "o", cwd=f"d/{role}"))
            for role, command in (commands | {"server": ["server"]}).items()
        ]
        outputs = [process.communicate(timeout=90)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), outputs


def run_openssl(arguments):
    subprocess.run(["openssl", *arguments.split()], check=True, capture_output=True)


def create_self_signed_certificate(certificate_path, key_path):
    key_options = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key_path}"
    run_openssl(f"req -x509 {key_options} -subj /CN=test -out {certificate_path}")


def test_a_provisioned_deployment_gives_the_pooled_model_without_a_broker_warning(port):
    with start_provisioned_broker(port) as broker:
        run_deployed_roles(2)
        broker.kill()
        assert "deprecat" not in broker.stdout.read().lower()
    assert_same_model(ppdm_net.load_model("d/party-2/o"), memory.run_session("s2/session.toml", pooled=True).model())


@pytest.mark.slow
def test_each_deployed_role_writes_a_report_that_show_and_report_accept(port):
    with start_provisioned_broker(port):
        run_deployed_roles(2)
    assert json.loads(Path("d/party-2/o/report.json").read_text())["rows"] == 303
    assert "C4.5 model of 303 rows" in run_cli("show", "d/party-2/o")
    run_cli("report", "d/party-2/o")
    assert "<h2>Result</h2>" in Path("d/party-2/o/report.html").read_text()
    run_cli("report", "d/server/o")
    assert "Traffic" in Path("d/server/o/report.html").read_text()


@pytest.mark.slow
def test_adding_a_site_keeps_the_existing_credentials(port):
    def read_credentials():
        return {
            path: path.read_bytes() for path in Path("d").glob("*/*") if path.suffix in (".key", ".crt", ".password")
        }

    existing_credentials = read_credentials()
    path = provision_parties(3, port)
    assert existing_credentials.items() < read_credentials().items()
    with start_provisioned_broker(port):
        run_deployed_roles(3)
    assert_same_model(ppdm_net.load_model("d/party-3/o"), memory.run_session(path, pooled=True).model())


def test_provisioning_again_keeps_the_bind_address(port):
    run_cli("provision", "s2/session.toml", "--out", "d")
    assert f"listener {port} 127.0.0.1\n" in Path("d/broker/mosquitto.conf").read_text()


def test_provisioning_again_for_another_host_is_refused(port):
    output = run_cli("provision", "s2/session.toml", "--broker", "mqtts://other", "--out", "d", status=2)
    assert 'certificate is for the host "localhost"' in output


def test_no_private_key_is_generated_for_a_role_with_a_public_key():
    path = ppdm_net.split(HEART, task="c45", partition="horizontal", parties=2, out="s")
    public_key = run_cli("keygen", "server").split('"')[1]
    run_cli(
        "provision", path, "--set", f"server.public_key={public_key}", "--broker", "mqtts://localhost", "--out", "d"
    )
    assert sorted(path.name for path in Path("d").glob("[sp]*/*.key")) == ["party-1.key", "party-2.key"]


def test_the_start_script_uses_the_plugins_of_mosquitto_2_1(port):
    write_file("prefix/bin/mosquitto", '#!/bin/sh\ncat "$2"\n').chmod(0o755)
    for name in ("password_file", "acl_file"):
        write_file(f"prefix/lib/mosquitto_{name}.so", "")
    environment = os.environ | {"PATH": f"{Path('prefix/bin').absolute()}:{os.environ['PATH']}"}
    config_lines = subprocess.check_output("d/broker/start.sh", env=environment, text=True).splitlines()
    assert [line.rpartition("/")[2] for line in config_lines if "_file" in line] == [
        "mosquitto_password_file.so",
        "plugin_opt_password_file passwords",
        "mosquitto_acl_file.so",
        "plugin_opt_acl_file acl",
    ]


def test_check_verifies_the_certificate_and_topic_rights_despite_a_comment_in_the_ca_file(port):
    write_file("d/party-1/ca.crt", "# Zertifikat für die Prüfung\n" + Path("d/party-1/ca.crt").read_text())
    with start_provisioned_broker(port):
        output = run_cli("check", PARTY_SESSION, "--name", "party-1")
    assert "certificate is trusted. The role may read and write its topics." in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--key d/party-2/party-2.key", "is the wrong key"),
        ("--name party-9", 'Unknown party "party-9"'),
        ("--ca-file other.crt", "is not trusted"),
        ("--ca-file empty", "Cannot load a PEM certificate from the CA file empty"),
        ("--broker mqtts://127.0.0.1:{port}", "is for another host name"),
        ("--password-file d/party-2/party-2.password", "refused the password"),
    ],
)
def test_a_wrong_credential_is_named(port, options, message):
    write_file("empty", "")
    create_self_signed_certificate("other.crt", "other.key")
    with start_provisioned_broker(port):
        output = run_cli(
            "party", PARTY_SESSION, TWO_PARTIES, "--name", "party-1", *options.format(port=port).split(), status=2
        )
    assert message in output


def test_a_ca_without_key_usage_is_refused_with_the_cause(port):
    create_self_signed_certificate("d/party-1/ca.crt", "ca.key")
    run_openssl("req -new -key d/broker/broker.key -subj /CN=broker -addext subjectAltName=DNS:localhost -out request")
    run_openssl(
        "x509 -req -in request -copy_extensions copy -CA d/party-1/ca.crt -CAkey ca.key -out d/broker/broker.crt"
    )
    with start_provisioned_broker(port):
        output = run_cli("party", PARTY_SESSION, TWO_PARTIES, "--name", "party-1", status=2)
    assert "is invalid (CA cert does not include key usage extension)" in output


@pytest.mark.slow
def test_a_client_certificate_is_requested_and_then_used(port):
    create_self_signed_certificate("d/broker/client.crt", "client.key")
    with start_provisioned_broker(port, "cafile client.crt", "require_certificate true"):
        assert "may require a client certificate" in run_cli(
            "party", PARTY_SESSION, TWO_PARTIES, "--name", "party-1", status=2
        )
        for role in ("server", "party-1", "party-2"):
            shutil.copy("d/broker/client.crt", f"d/{role}/{role}.crt")
            shutil.copy("client.key", f"d/{role}/{role}.crt.key")
        run_deployed_roles(2)
