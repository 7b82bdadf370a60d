"""The TLS client context, and error messages that keep OpenSSL's cause."""

import ssl

from ppdm_net.errors import DataError, InputError
from ppdm_net.net.address import BrokerAddress

# X509_V_ERR_* codes of OpenSSL.
_HOST_MISMATCH_CODES = (62, 64)
_UNTRUSTED_ISSUER_CODES = (2, 7, 18, 19, 20, 21)


def create_tls_context(broker: BrokerAddress) -> ssl.SSLContext | None:
    if not broker.uses_tls:
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise DataError(f"Cannot load a PEM certificate from the CA file {broker.ca_file}: {error.strerror}.") from None
    if broker.certificate_file:
        try:  # The empty password keeps OpenSSL from prompting for an encrypted key.
            context.load_cert_chain(broker.certificate_file, broker.certificate_key_file, password="")
        except OSError as error:
            raise DataError(
                f"Cannot load the client certificate {broker.certificate_file} with an unencrypted private key from "
                f"{broker.certificate_key_file or 'the same file'}: {error.strerror}."
            ) from None
    return context


def translate_tls_error(error: BaseException | None, broker: BrokerAddress, role: str) -> InputError | None:
    """Return the user's error for a certificate that either side rejected, and None for any other error."""
    if isinstance(error, ssl.SSLCertVerificationError):
        subject = f"The certificate of the broker {broker}"
        if error.verify_code in _HOST_MISMATCH_CODES:
            return InputError(f"{subject} is for another host name. Use the `broker` that it was issued for.")
        if error.verify_code in _UNTRUSTED_ISSUER_CODES:
            return InputError(
                f"{subject} is not trusted ({error.verify_message}). "
                "Put this broker's ca.crt beside the session file, or pass --ca-file."
            )
        return InputError(
            f"{subject}, or that of its CA, is invalid ({error.verify_message}). The broker's operator must reissue it."
        )
    if isinstance(error, ssl.SSLError) and "_ALERT_" in (error.reason or ""):
        problem = "rejected the client certificate" if broker.certificate_file else "may require a client certificate"
        return InputError(
            f"The broker {broker} {problem} ({error.reason.replace('_', ' ').lower()}). "
            f"It is read from --cert-file and --cert-key-file, or {role}.crt and {role}.crt.key."
        )
    return None
