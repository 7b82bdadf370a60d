"""Server-aided private set union, by deterministic encryption.

Input: several sets at each party. Output: the union of each set, at every party.
Leakage: the server learns the sets' sizes and which ciphertexts each party has. A party does not learn whose an
element is.

1. Each party encrypts its elements with AES-SIV under a fresh key from the group secret, and sends them sorted.
2. The server broadcasts the sorted union of each set, and the parties decrypt it.
"""

from collections.abc import Sequence

from ppdm_net.crypto.deterministic import DeterministicCipher
from ppdm_net.mpc.context import PartyContext
from ppdm_net.serialization import Message


class TokenLists(Message, frozen=True):
    lists: list[list[bytes]]


async def compute_set_union(party: PartyContext, sets: Sequence[Sequence[bytes]]) -> list[list[bytes]]:
    cipher = DeterministicCipher(party.shared_randomness.next_key())
    contexts = [b"%d" % set_index for set_index in range(len(sets))]
    local_elements = [
        {cipher.encrypt(context, element): element for element in elements}
        for context, elements in zip(contexts, sets, strict=True)
    ]
    await party.server.send(TokenLists([sorted(elements_by_token) for elements_by_token in local_elements]))
    response = await party.server.receive(TokenLists)
    return [
        [elements_by_token.get(token) or cipher.decrypt(context, token) for token in tokens]
        for context, elements_by_token, tokens in zip(contexts, local_elements, response.lists, strict=True)
    ]


def merge_token_lists(uploads: Sequence[TokenLists]) -> TokenLists:
    lists_by_set = zip(*(upload.lists for upload in uploads), strict=True)
    return TokenLists([sorted({*tokens for tokens in token_lists}) for token_lists in lists_by_set])
