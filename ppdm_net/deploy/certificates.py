"""The TLS certificates of a provisioned broker."""

import datetime
import ipaddress
import secrets
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_VALIDITY = datetime.timedelta(days=825)
_CLOCK_SKEW = datetime.timedelta(days=1)
_CA_KEY_USAGE = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class BrokerCertificates(NamedTuple):
    """PEM text."""

    ca_certificate: str
    certificate: str
    private_key: str


def _create_name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _create_host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def issue_certificates(host: str) -> BrokerCertificates:
    """Create a CA, and a server certificate for `host`. The CA's private key is discarded."""
    ca_key = ec.generate_private_key(ec.SECP256R1())
    broker_key = ec.generate_private_key(ec.SECP256R1())
    ca_name = _create_name(f"ppdm-net authority {secrets.token_hex(4)}")
    now = datetime.datetime.now(datetime.UTC)

    def create_builder(subject: x509.Name, public_key: ec.EllipticCurvePublicKey) -> x509.CertificateBuilder:
        serial_number = x509.random_serial_number()
        return (
            x509.CertificateBuilder(ca_name, subject, public_key, serial_number, now - _CLOCK_SKEW, now + _VALIDITY)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
        )

    def sign_certificate(builder: x509.CertificateBuilder) -> str:
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()

    ca_builder = (
        create_builder(ca_name, ca_key.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_CA_KEY_USAGE, critical=True)
    )
    broker_builder = (
        create_builder(_create_name("ppdm-net broker"), broker_key.public_key())
        .add_extension(x509.SubjectAlternativeName([_create_host_name(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    private_key = broker_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return BrokerCertificates(sign_certificate(ca_builder), sign_certificate(broker_builder), private_key.decode())
