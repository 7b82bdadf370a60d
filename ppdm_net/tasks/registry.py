"""The tasks by name."""

import importlib
import os
from collections.abc import Mapping

from ppdm_net.config.loader import check_choice
from ppdm_net.errors import InputError
from ppdm_net.tasks.apriori import AprioriTask
from ppdm_net.tasks.base import Task
from ppdm_net.tasks.c45 import C45Task
from ppdm_net.tasks.describe import DescribeTask
from ppdm_net.tasks.logistic_regression import LogisticRegressionTask
from ppdm_net.tasks.naive_bayes import NaiveBayesTask

PLUGINS_VARIABLE = "PPDM_PLUGINS"  # Comma-separated modules that call `register_task`.
_BUILT_IN_TASKS: tuple[type[Task], ...] = (NaiveBayesTask, C45Task, AprioriTask, DescribeTask, LogisticRegressionTask)
_tasks = {task_type.name: task_type for task_type in _BUILT_IN_TASKS}


def register_task[T: Task](task_type: type[T]) -> type[T]:
    """Register a task from outside this package. Use it as a class decorator."""
    if task_type.__module__ == "__main__":
        raise InputError(f'Define the task "{task_type.name}" in a module, so that each role\'s process can import it.')
    if _tasks.setdefault(task_type.name, task_type) is not task_type:
        raise InputError(f'A task named "{task_type.name}" is already registered.')
    return task_type


def get_task_types() -> Mapping[str, type[Task]]:
    for module_name in filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(",")):
        try:
            importlib.import_module(module_name)
        except ImportError as error:
            raise InputError(f'Cannot import "{module_name}" from ${PLUGINS_VARIABLE}: {error}.') from None
    return _tasks


def get_task_type(name: str) -> type[Task]:
    check_choice("task", name, get_task_types())
    return _tasks[name]


def get_task_title(name: str) -> str:
    """Return `name` itself for a task that is not registered, as in a report from a plugin."""
    return _tasks[name].title if name in get_task_types() else name


def get_plugin_environment() -> dict[str, str]:
    """Return the environment in which a new process registers the same tasks as this one."""
    modules = [task_type.__module__ for task_type in get_task_types().values() if task_type not in _BUILT_IN_TASKS]
    return {PLUGINS_VARIABLE: ",".join(dict.fromkeys(modules))}
