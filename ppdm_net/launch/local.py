"""A session on this machine."""

import msgspec

from ppdm_net.config.schema import POOLED
from ppdm_net.launch.child_process import ChildProcess
from ppdm_net.launch.supervisor import ProcessSpec
from ppdm_net.net.link_profile import LinkProfile
from ppdm_net.runtime.jobs import Job
from ppdm_net.tasks.registry import get_plugin_environment


class LocalRequest(msgspec.Struct, frozen=True):
    job: Job  # The template of every role's job, or the pooled job.
    links: dict[str, LinkProfile]
    plugin_environment: dict[str, str]


def create_local_process(job: Job, links: dict[str, LinkProfile], fork_server: ChildProcess) -> ProcessSpec:
    return ProcessSpec(
        roles=[POOLED] if job.role == POOLED else list(job.session.roles),
        command=fork_server,
        request=msgspec.json.encode(LocalRequest(job, links, get_plugin_environment())),
    )
