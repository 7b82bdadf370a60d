"""A broker's address, and a role's credentials for it."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from ppdm_net.errors import InputError

PASSWORD_VARIABLE = "PPDM_PASSWORD"
EMBEDDED_BROKER = "embedded"
MOSQUITTO_BROKER = "mosquitto"
MANAGED_BROKERS = (EMBEDDED_BROKER, MOSQUITTO_BROKER)  # The launcher starts these itself.


class BrokerAddress(msgspec.Struct, frozen=True):
    host: str
    port: int
    uses_tls: bool = False
    user: str | None = None  # With a password, the default is the role's name.
    password: str | None = None
    ca_file: Path | None = None  # Replaces the system's trust store.
    certificate_file: Path | None = None  # The client certificate.
    certificate_key_file: Path | None = None  # Its private key, unless `certificate_file` contains it.

    @classmethod
    def parse_url(cls, url: str) -> BrokerAddress:
        invalid_url_error = InputError(
            f'"{url}" is not a broker URL. Write mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS.'
        )
        try:
            parts = urlsplit(url)
            if parts.password is not None:
                raise InputError(
                    f"A broker URL may not contain a password. Use a password file or ${PASSWORD_VARIABLE}."
                )
            port = parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise invalid_url_error from None
        if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.path.strip("/"):
            raise invalid_url_error
        uses_tls = parts.scheme == "mqtts"
        user = unquote(parts.username) if parts.username else None
        return cls(parts.hostname, port or (8883 if uses_tls else 1883), uses_tls, user)

    def get_login(self, role: str) -> str | None:
        return self.user or (role if self.password else None)

    def __repr__(self) -> str:
        """Return the URL, without credentials."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.uses_tls else 'mqtt'}://{host}:{self.port}"
