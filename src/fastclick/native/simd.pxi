# The primitives of simd.h, and the choice between their versions.
#
# A tokenizer starts a Scanner on its block and calls `scan` for the next byte that matters:
#
#     scanner_start(&scanner, byte_set(b",", b'"', b"\n", b"\r", OR_UNCLEAN), end)
#     stop = scan(&scanner, position)    # `end` if there is none; going back is allowed

import os

from fastclick.errors import UsageError


cdef extern from "simd.h" nogil:
    enum:
        STRETCH "FC_STRETCH"

    ctypedef struct ByteSet "fc_byte_set":
        uint8_t bytes[4]
        int8_t flip, below

    ctypedef struct Scanner "fc_scanner":
        const uint8_t* end

    bint use_level "fc_use_level"(const char* name) noexcept
    void mark_bytes "fc_mark_bytes"(const ByteSet* members, const uint8_t* data, size_t size, uint64_t* bits) noexcept
    void scanner_start "fc_scanner_start"(Scanner* scanner, ByteSet members, const uint8_t* end) noexcept
    const uint8_t* scan "fc_scan"(Scanner* scanner, const uint8_t* start) noexcept
    Py_ssize_t plain_prefix "fc_plain_prefix"(const uint8_t* data, size_t size) noexcept
    bint same_head "fc_same_head"(const uint8_t* left, const uint8_t* right, size_t size) noexcept
    uint64_t hash_head "fc_hash_head"(const uint8_t* data, size_t size, uint64_t seed) noexcept
    bint copy_unescaped "fc_copy_unescaped"(uint8_t* out, const uint8_t* data, size_t size) noexcept
    uint64_t load_word "fc_load_word"(const void* data) noexcept
    int lowest_bit "__builtin_ctzll"(uint64_t word) noexcept
    void prefetch "fc_prefetch"(const void* address) noexcept

cdef enum:
    # What a set holds besides its four bytes.
    OR_NOTHING = -128
    OR_UNCLEAN = 1   # NUL and non-ASCII bytes
    OR_CONTROL = 32  # those, and all other bytes below a space
    OR_BELOW_SPACE = 32 - 128  # the bytes below a space alone


cdef inline ByteSet byte_set(uint8_t a, uint8_t b, uint8_t c, uint8_t d, int8_t others) noexcept nogil:
    """Repeat a byte to have fewer than four."""
    cdef ByteSet members
    members.bytes[0], members.bytes[1], members.bytes[2], members.bytes[3] = a, b, c, d
    members.flip = -128 if others == OR_BELOW_SPACE else 0
    members.below = others
    return members


cdef str current_level


def simd_level():
    return current_level


def use_simd(str level):
    """Switches to scalar, sse2, avx2 or neon; false if this CPU has no such level."""
    global current_level
    if not use_level(level.encode()):
        return False
    current_level = level
    return True


cdef choose_level():
    forced = os.environ.get("FASTCLICK_SIMD")
    for level in [forced] if forced else ["avx2", "sse2", "neon", "scalar"]:
        if use_simd(level):
            return
    raise UsageError(f"FASTCLICK_SIMD is {forced!r}; expected scalar, or one of sse2, avx2 and neon that this CPU has")


choose_level()


def count_lines(const uint8_t[::1] block):
    """The number of line feeds."""
    cdef ByteSet line_feed = byte_set(b"\n", b"\n", b"\n", b"\n", OR_NOTHING)
    cdef uint64_t bits[STRETCH >> 6]
    cdef Py_ssize_t at = 0, lines = 0, size, word
    with nogil:
        while at < block.shape[0]:
            size = min(block.shape[0] - at, <Py_ssize_t>STRETCH)
            mark_bytes(&line_feed, &block[at], size, bits)
            for word in range((size + 63) // 64):
                while bits[word]:
                    bits[word] &= bits[word] - 1
                    lines += 1
            at += size
    return lines
