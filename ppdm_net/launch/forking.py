"""What a process does before it forks the roles of sessions, and what each child does first."""

import gc
import importlib
import multiprocessing
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Collection, Iterable

lazy from ppdm_net.crypto.aead import decrypt_padded, encrypt_padded
lazy from ppdm_net.crypto.identity import Identity, verify_signature
lazy from ppdm_net.crypto.key_exchange import EphemeralKeyPair
lazy from ppdm_net.crypto.prg import KeystreamSequence

_UNUSED_POLARS_PACKAGES = (
    "polars.catalog",
    "polars.io.database",
    "polars.io.delta",
    "polars.io.external_reader",
    "polars.io.iceberg",
    "polars.io.lance",
    "polars.io.pyarrow_dataset",
    "polars.io.spreadsheet",
    "polars.sql",
)


def import_library(*module_names: str, deferred_packages: tuple[str, ...]) -> None:
    """Import `module_names`. Their imports of `deferred_packages` become lazy, so those load on first use.

    Meanwhile every other import is eager, even one marked `lazy`, so this does not suit modules of this package.
    The import mode is global, so no other thread may import.
    """
    prefixes = tuple(f"{name}." for name in deferred_packages)

    def is_deferred(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
        return f"{imported}.".startswith(prefixes)

    previous_mode = sys.get_lazy_imports()
    previous_filter = sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(is_deferred)
    sys.set_lazy_imports("all")
    try:
        for name in module_names:
            importlib.import_module(name)
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)


def _initialize_primitives() -> None:
    """cryptography imports modules, and OpenSSL loads an algorithm, on first use. The keys here are discarded."""
    identity = Identity()
    verify_signature(identity.public_key, b"", identity.sign(b""))
    key_pair = EphemeralKeyPair()
    key = key_pair.compute_shared_secret(key_pair.public_key, b"").derive_key("")
    decrypt_padded(key, encrypt_padded(key, b""))
    KeystreamSequence().next_permutation(1)


def preload_runtime() -> None:
    """Do once what each role would otherwise repeat in any session. It starts none of polars' thread pools."""
    import_library("polars", deferred_packages=_UNUSED_POLARS_PACKAGES)
    import_library("aiomqtt", deferred_packages=("urllib.request",))
    importlib.import_module("ppdm_net.runtime.process")
    importlib.import_module("encodings.idna")
    _initialize_primitives()


def preload_modules(owner_types: Iterable[type], unused_names: Collection[str]) -> None:
    """Import, once for all children, what the packages of these tasks and protocols import lazily."""
    preload_runtime()
    for package_name in {owner_type.__module__ for owner_type in owner_types}:
        for module in pkgutil.iter_modules(getattr(sys.modules[package_name], "__path__", []), f"{package_name}."):
            if module.name.rpartition(".")[2] not in unused_names:
                importlib.import_module(module.name)
    gc.freeze()  # Otherwise each child's garbage collector would copy the shared pages.


def run_until_parent_exits(target: Callable[[], object]) -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    gc.enable()
    threading.Thread(target=exit_with_parent, daemon=True).start()
    target()
    os._exit(0)
