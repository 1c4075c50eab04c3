import pytest

from dotms._ops.text.fingerprint import fingerprint

# From tf.fingerprint, at both ends of each range of lengths that has its own formula.
FINGERPRINTS = {
    0: 0x9AE16A3B2F90404F,
    1: 0x9F7A288C6979DABE,
    3: 0x8E062B7A05F4BA3F,
    4: 0x1F50F90CFA73D7A2,
    7: 0xC051CBDF308EE0A4,
    8: 0xF0B6B19188793F97,
    16: 0x6328DA6AC5BD7FBE,
    17: 0x5DB3670FDA6F3340,
    32: 0x88A3C507627DC3A9,
    33: 0xCA50BEC2065DCB13,
    64: 0xFC56AC292131B999,
    65: 0x05B355FD40485EC1,
    128: 0x717E76E5DE6C8475,
    129: 0x3EC1BFD34139F7BB,
    399: 0x289C715B2BAB5F14,
}


@pytest.mark.parametrize("length", FINGERPRINTS)
def test_fingerprint_is_tensorflows(length):
    assert fingerprint(bytes((37 * i + 200) % 256 for i in range(length))) == FINGERPRINTS[length]
