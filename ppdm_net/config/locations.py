"""What `data` and `predict` may name: a file, a directory, a glob, a database or Spark."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, override
from urllib.parse import parse_qs

from ppdm_net.errors import InputError
from ppdm_net.files import resolve_path

FRAME_SCHEME = "sparkframe"  # Of the socket through which a party reaches a frame of the Python caller.
_URL = re.compile(r"([a-zA-Z][\w+]+)://(.*)", re.DOTALL)
_PASSWORD = re.compile(r"[^/@]*:.*@")


@dataclass(frozen=True)
class DatabaseUrl:
    dialect: Literal["postgres", "sqlite", "duckdb"]
    address: str  # PostgreSQL's whole URL, or a file's path.

    @override
    def __str__(self) -> str:
        return self.address if self.dialect == "postgres" else f"{self.dialect}:///{self.address}"


@dataclass(frozen=True)
class SparkUrl:
    scheme: str
    address: str

    @override
    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"


type Location = Path | DatabaseUrl | SparkUrl


def resolve_location(directory: Path, text: str) -> Location:
    """No message quotes a URL, which may have a password."""
    match = _URL.fullmatch(text)
    if not match:
        return resolve_path(directory, text)
    scheme, remainder = match[1].lower(), match[2]
    if scheme in ("postgresql", "postgres"):
        address, _, query = remainder.partition("?")
        if _PASSWORD.match(remainder) or any("password" in key for key in parse_qs(query)) or address.count("@") > 1:
            raise InputError("a database URL must have no password. Set $PGPASSWORD, or write it in ~/.pgpass.")
        return DatabaseUrl("postgres", f"postgresql://{remainder}")
    if scheme in ("sqlite", "duckdb") and remainder.startswith("/"):
        return DatabaseUrl(
            "sqlite" if scheme == "sqlite" else "duckdb", str(resolve_path(directory, remainder[1:]).absolute())
        )
    if scheme in ("spark", "sc", FRAME_SCHEME):
        if "@" in remainder or "token" in remainder.partition(";")[2].lower():
            raise InputError("a Spark URL must have no password or token. Set $SPARK_CONNECT_AUTHENTICATE_TOKEN.")
        return SparkUrl(scheme, remainder)
    raise InputError(
        "a URL must have the form postgresql://USER@HOST/DATABASE, sqlite:///FILE, duckdb:///FILE, spark://HOST:PORT "
        "or sc://HOST:PORT."
    )


def get_absolute_location(text: str, directory: Path = Path()) -> str:
    location = resolve_location(directory, text)
    return str(location.absolute() if isinstance(location, Path) else location)
