"""The handshake: a signed ephemeral Diffie-Hellman exchange among all roles, relayed by the server.

Inputs: each role's Ed25519 identity, and all roles' names and public keys, which are the parameters below.
Outputs: the list of parties, a run ID, and a secret for each pair of roles.
Leakage: packets are signed but not encrypted. So the session's other keys are compared afterwards, inside the channel.

1. The server repeats `Init`(nonce, sequence number, fingerprint of the parameters).
2. Each party answers with `Ready`, which adds its name and a fresh X25519 key.
3. The server sends `Start` with its own fresh key and every party's key and signature. Each party verifies them all.
4. Each pair of roles computes its X25519 secret, with the SHA-256 of `Start` as the HKDF salt.

Anyone can forge or replay packets. So a role acts only on a signed message that contains a fresh value of its own:
the server's nonce, or the party's X25519 key. The state machines do no I/O and read no clock.
"""
