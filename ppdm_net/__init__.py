"""Train one model on tables that may not be pooled. See docs/python.md."""

from ppdm_net.errors import InputError, PpdmError, SessionError
lazy from ppdm_net.api import (
    Run,
    cancel_study,
    list_datasets,
    load_model,
    predict,
    rules,
    run,
    run_async,
    split,
    submit,
    to_sklearn,
)

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "PpdmError",
    "Run",
    "SessionError",
    "cancel_study",
    "list_datasets",
    "load_model",
    "predict",
    "rules",
    "run",
    "run_async",
    "split",
    "submit",
    "to_sklearn",
]
