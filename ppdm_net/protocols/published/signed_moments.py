"""Paper 2: input perturbation, with each party's statistics "encrypted with its private key", which is a signature.

Inputs, outputs and leakage are those of `perturbed`. Every party must hold the target.

1. Each party generates an RSA key, and sends its public key with its signed noisy moments.
2. The server verifies the signature, and continues as in `perturbed`.
"""

from ppdm_net.config.schema import Session
from ppdm_net.crypto.published import RsaSigner, verify_rsa_signature
from ppdm_net.errors import InputError
from ppdm_net.mpc.context import ServerContext
from ppdm_net.net.channel import Channel
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer
from ppdm_net.protocols.perturbed import protocol as perturbed
from ppdm_net.queries.types import ClassMoments
from ppdm_net.serialization import Message, decode_message, encode_message
from ppdm_net.tasks.base import AdditiveScoreTask, Task


class SignedMoments(Message, frozen=True):
    public_key: bytes
    moments: bytes
    signature: bytes


def create_trainer(session: Session, task: Task, dataset: AlignedDataset, noise: float) -> Trainer:
    signer = RsaSigner()

    def sign_moments(moments: ClassMoments) -> SignedMoments:
        body = encode_message(moments)
        return SignedMoments(signer.public_key, body, signer.sign(body))

    return perturbed.create_trainer(session, task, dataset, noise, sign_moments)


async def _receive_signed_moments(party: Channel) -> ClassMoments:
    message = await party.receive(SignedMoments)
    verify_rsa_signature(message.public_key, message.moments, message.signature)
    return decode_message(message.moments, ClassMoments)


async def run_server(server: ServerContext, task: AdditiveScoreTask, labels: LabelOwnership, noise: float) -> None:
    if len(labels.holder_indices) < len(server.parties):
        raise InputError('Paper 2\'s "published" protocol needs the target at every party. Use "perturbed".')
    await perturbed.run_server(server, task, labels, noise, _receive_signed_moments)
