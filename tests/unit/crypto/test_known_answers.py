"""Published test vectors, and independent derivations with pycryptodome and hashlib."""

import base64
import hashlib
import hmac

import numpy as np
import polars as pl
import pytest
from Crypto.Cipher import AES

from ppdm_net.crypto.aead import aead_decrypt, aead_encrypt, decrypt_padded, encrypt_padded
from ppdm_net.crypto.deterministic import DeterministicCipher, compute_sorted_pseudonyms
from ppdm_net.crypto.identity import Identity, verify_signature
from ppdm_net.crypto.key_exchange import EphemeralKeyPair, SharedSecret, compute_mac
from ppdm_net.crypto.prg import Keystream, KeystreamSequence, PairwiseMasks, generate_permutation
from ppdm_net.crypto.published import CellCipher

KEY = bytes(range(32))


def test_ed25519_matches_rfc_8032_test_2():
    seed = bytes.fromhex("4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb")
    identity = Identity("ppdm-private-key-1:" + base64.b64encode(seed).decode())
    public_key = base64.b64decode(identity.public_key.removeprefix("ed25519:"))
    assert public_key.hex() == "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c"
    assert identity.sign(b"\x72").hex() == (
        "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
        "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00"
    )


def test_a_signature_verifies_only_its_message():
    identity = Identity()
    signature = identity.sign(b"message")
    assert verify_signature(identity.public_key, b"message", signature)
    assert not verify_signature(identity.public_key, b"other", signature)


def test_x25519_matches_rfc_7748(monkeypatch):
    private_key = bytes.fromhex("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a")
    monkeypatch.setattr("secrets.token_bytes", lambda size: private_key)
    peer_public_key = bytes.fromhex("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f")
    shared_secret = EphemeralKeyPair().compute_shared_secret(peer_public_key, b"")
    assert shared_secret.material.hex() == "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742"


def test_key_derivation_is_hkdf_sha256():
    pseudorandom_key = hmac.digest(b"salt", KEY, "sha256")
    assert SharedSecret(KEY, b"salt").derive_key("masks") == hmac.digest(
        pseudorandom_key, b"ppdm-net masks\x01", "sha256"
    )


def test_aead_matches_gcm_test_case_14():
    expected = "cea7403d4d606b6e074ec5d3baf39d18" + "d0d1c8a799996bf0265b98b5d48ab919"
    assert aead_encrypt(bytes(32), b"", bytes(16)).hex() == expected


def test_aead_rejects_another_nonce():
    with pytest.raises(ValueError, match="key"):
        aead_decrypt(KEY, b"2", aead_encrypt(KEY, b"1", b"text"))


def test_padded_encryption_hides_the_length_and_repetition_of_its_input():
    plaintexts = [b"", b"", b"x" * 127]
    ciphertexts = [encrypt_padded(KEY, plaintext) for plaintext in plaintexts]
    assert [len(ciphertext) for ciphertext in set(ciphertexts)] == [12 + 128 + 16] * 3
    assert [decrypt_padded(KEY, ciphertext) for ciphertext in ciphertexts] == plaintexts


def test_the_mac_matches_the_blake2b_reference_vector():
    assert compute_mac(bytes(range(64)), b"", 64).hex().startswith("10ebb67700b1868efb4417987acf4690ae9d972fb7a590c2")


def test_the_keystream_of_the_zero_key_is_the_aes_256_zero_block():
    assert Keystream(bytes(32)).read_array(16, np.uint8).tobytes().hex() == "dc95c078a2408989ad48a21492842087"


def test_the_stream_index_is_the_nonce_of_aes_ctr():
    expected = AES.new(KEY, AES.MODE_CTR, nonce=(7).to_bytes(8)).encrypt(bytes(48))
    keystream = Keystream(KEY, 7)
    assert keystream.read_array(3, np.uint64).tobytes() + keystream.read_integer(24).to_bytes(24, "little") == expected


def test_a_permutation_sorts_the_keystream():
    keystream = np.frombuffer(AES.new(KEY, AES.MODE_CTR, nonce=bytes(8)).encrypt(bytes(800)), "<u8")
    assert generate_permutation(Keystream(KEY), 100).tolist() == np.argsort(keystream).tolist()


def test_a_stream_index_cannot_be_reused():
    sequence = KeystreamSequence(KEY)
    sequence.next_keystream(5)
    with pytest.raises(RuntimeError):
        sequence.next_keystream(5)


def test_pairwise_masks_are_nonzero_and_cancel():
    key_ab, key_ac, key_bc = (bytes([index]) * 32 for index in range(3))
    parties = [
        PairwiseMasks([], [key_ab, key_ac]),
        PairwiseMasks([key_ab], [key_bc]),
        PairwiseMasks([key_ac, key_bc], []),
    ]
    masks = np.array([party.read_array(50, np.uint64) for party in parties])
    assert masks.all()
    assert not masks.sum(axis=0).any()


def test_deterministic_encryption_is_aes_siv_with_the_context_as_associated_data():
    reference_cipher = AES.new(KEY, AES.MODE_SIV)
    reference_cipher.update(b"column")
    ciphertext, tag = reference_cipher.encrypt_and_digest(b"value" + bytes([43]) * 43)
    assert DeterministicCipher(KEY).encrypt(b"column", b"value") == tag + ciphertext


def test_a_pseudonym_is_the_encrypted_id_or_its_encrypted_hash():
    ids = ["p1", "x" * 16]
    blocks = [b"p1" + bytes(13) + b"\x02", hashlib.blake2s(b"x" * 16).digest()[:15] + b"\xff"]
    pseudonyms, order = compute_sorted_pseudonyms(KEY, pl.Series(ids))
    assert pseudonyms.tobytes() == b"".join(AES.new(KEY, AES.MODE_ECB).encrypt(blocks[index]) for index in order)


def test_paper_3_encrypts_cells_under_the_md5_hash_of_its_key():
    expected = AES.new(hashlib.md5(b"12345678").digest(), AES.MODE_ECB).encrypt(b"yes" + b"\x0d" * 13)
    assert CellCipher("12345678").encrypt(["yes"]).tobytes() == expected
