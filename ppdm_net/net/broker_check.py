"""The broker test of `ppdm check`: TLS, login, packet size and topic rights."""

import asyncio

import aiomqtt

from ppdm_net.config.schema import SERVER, Session
from ppdm_net.errors import InputError
from ppdm_net.net.address import BrokerAddress
from ppdm_net.net.mqtt import REQUIRED_PACKET_SIZE, MqttTransport, create_packet_limit_error
from ppdm_net.net.mqtt_probe import open_probe
from ppdm_net.net.topics import format_topic, get_topic_root


async def _check_login(broker: BrokerAddress, session: Session, role: str) -> None:
    transport = MqttTransport(broker, get_topic_root(session), role, session.timeout)
    transport.close()
    try:
        await transport.connect_once(lambda: None, lambda sender, packet: None)
    except aiomqtt.MqttError as error:
        raise InputError(
            f"Cannot reach the broker {broker}: {error}. "
            "Check its address, that it is running, and whether it expects mqtt or mqtts."
        ) from None


def check_broker_access(broker: BrokerAddress, session: Session, role: str) -> str:
    """Raise `InputError` if `role` cannot use the broker. Return a description of what was verified."""
    asyncio.run(_check_login(broker, session, role), loop_factory=asyncio.SelectorEventLoop)
    summary = f"The broker {broker} accepts this role{', and its certificate is trusted' if broker.uses_tls else ''}."
    root = get_topic_root(session)
    write_topic = format_topic(root, session.party[0].name if role == SERVER else SERVER, role)
    read_filter = format_topic(root, role, "+")

    def create_acl_error(access: str, topic: str) -> InputError:
        return InputError(
            f'The broker {broker} does not let the login "{broker.get_login(role) or "anonymous"}" {access} '
            f"{topic}. Correct the topic rights in its ACL, or use the login of {role}."
        )

    with open_probe(broker, role) as probe:
        if not probe.is_connected:
            return f"{summary} Topic rights were not tested, because the broker does not support MQTT 5."
        if probe.max_packet_size and probe.max_packet_size < REQUIRED_PACKET_SIZE:
            raise create_packet_limit_error(broker, probe.max_packet_size)
        if not probe.can_publish(write_topic):
            raise create_acl_error("write", write_topic)
        loopback_topic = format_topic(root, role, role)
        can_receive = probe.can_receive(read_filter, loopback_topic)
    if can_receive is None:
        return f"{summary} The role may write its topics. Testing reads needs write access to {loopback_topic}."
    if not can_receive:
        raise create_acl_error("read", read_filter)
    return f"{summary} The role may read and write its topics."
