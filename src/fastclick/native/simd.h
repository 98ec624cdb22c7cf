/* The per-CPU primitives. Everything rests on one of them, mark_bytes, which turns a stretch of input into a
 * bitmap of the bytes that matter. It is chosen at run time and called once a stretch; work per field is
 * plain bit arithmetic on the bitmap, the same on every CPU. Nothing here reads outside the bytes it is given. */
#ifndef FASTCLICK_SIMD_H
#define FASTCLICK_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "bitmaps and words are read as little-endian"
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Small enough that the next stretch arrives from memory while this one is being parsed. */
#define FC_STRETCH 2048

/* Four bytes, and every byte that is less than `below` when xor-ed with `flip` and read as signed: so 1 adds NUL
 * and the non-ASCII bytes, and 32 all control bytes too. Flipping the top bit makes the comparison unsigned. */
typedef struct {
    uint8_t bytes[4];
    int8_t flip, below;
} fc_byte_set;

/* Sets bit i of `bits` for each data[i] in the set, over `words` times 64 bytes. */
typedef void (*fc_marker)(const fc_byte_set *set, const uint8_t *data, size_t words, uint64_t *bits);

static inline uint64_t fc_load_word(const void *data) {
    uint64_t word;
    memcpy(&word, data, 8);
    return word;
}

/* GCC takes a function that only prefetches for one with no effect, and drops the calls to it. The asm is an effect. */
static inline void fc_prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}

static inline void fc_fetch_ahead(const uint8_t *data) {
    fc_prefetch((const void *)((uintptr_t)data + 2 * FC_STRETCH));
}

static void fc_mark_scalar(const fc_byte_set *set, const uint8_t *data, size_t words, uint64_t *bits) {
    for (size_t word = 0; word < words; word++, data += 64) {
        uint64_t found = 0;
        for (int i = 0; i < 64; i++) {
            uint8_t byte = data[i];
            int member = (byte == set->bytes[0]) | (byte == set->bytes[1]) | (byte == set->bytes[2]) |
                         (byte == set->bytes[3]) | ((int8_t)(byte ^ set->flip) < set->below);
            found |= (uint64_t)member << i;
        }
        bits[word] = found;
    }
}

/* The members of a vector of bytes, in the compiler's own vector notation, which serves every width. */
#define FC_MEMBERS(vector, set) \
    ((vector == (int8_t)set.bytes[0]) | (vector == (int8_t)set.bytes[1]) | (vector == (int8_t)set.bytes[2]) | \
     (vector == (int8_t)set.bytes[3]) | ((vector ^ set.flip) < set.below))

typedef int8_t fc_bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

#if defined(__x86_64__)

typedef int8_t fc_bytes32 __attribute__((vector_size(32), aligned(1), may_alias));

static inline uint64_t fc_members_sse2(const fc_byte_set set, const uint8_t *data) {
    fc_bytes16 vector = *(const fc_bytes16 *)data;
    return (uint32_t)_mm_movemask_epi8((__m128i)FC_MEMBERS(vector, set));
}

static void fc_mark_sse2(const fc_byte_set *given, const uint8_t *data, size_t words, uint64_t *bits) {
    const fc_byte_set set = *given;
    for (size_t word = 0; word < words; word++, data += 64) {
        fc_fetch_ahead(data);
        bits[word] = fc_members_sse2(set, data) | fc_members_sse2(set, data + 16) << 16 |
                     fc_members_sse2(set, data + 32) << 32 | fc_members_sse2(set, data + 48) << 48;
    }
}

__attribute__((target("avx2"))) static inline uint64_t fc_members_avx2(const fc_byte_set set, const uint8_t *data) {
    fc_bytes32 vector = *(const fc_bytes32 *)data;
    return (uint32_t)_mm256_movemask_epi8((__m256i)FC_MEMBERS(vector, set));
}

__attribute__((target("avx2"))) static void fc_mark_avx2(const fc_byte_set *given, const uint8_t *data, size_t words,
                                                         uint64_t *bits) {
    const fc_byte_set set = *given;
    for (size_t word = 0; word < words; word++, data += 64) {
        fc_fetch_ahead(data);
        bits[word] = fc_members_avx2(set, data) | fc_members_avx2(set, data + 32) << 32;
    }
}

#elif defined(__aarch64__)

/* NEON has no movemask: give each lane its bit's weight, then add neighbours until 8 lanes are one byte. */
static inline uint8x16_t fc_members_neon(const fc_byte_set set, const uint8_t *data) {
    const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    fc_bytes16 vector = *(const fc_bytes16 *)data;
    return vandq_u8((uint8x16_t)FC_MEMBERS(vector, set), weights);
}

static void fc_mark_neon(const fc_byte_set *given, const uint8_t *data, size_t words, uint64_t *bits) {
    const fc_byte_set set = *given;
    for (size_t word = 0; word < words; word++, data += 64) {
        fc_fetch_ahead(data);
        uint8x16_t sums = vpaddq_u8(vpaddq_u8(fc_members_neon(set, data), fc_members_neon(set, data + 16)),
                                    vpaddq_u8(fc_members_neon(set, data + 32), fc_members_neon(set, data + 48)));
        bits[word] = vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
    }
}

#endif

static fc_marker fc_mark_words = fc_mark_scalar;

/* Switches to the named level; false if this CPU lacks it. */
static int fc_use_level(const char *name) {
    fc_marker marker = strcmp(name, "scalar") ? NULL : fc_mark_scalar;
#if defined(__x86_64__)
    if (!strcmp(name, "sse2")) marker = fc_mark_sse2;
    if (!strcmp(name, "avx2") && __builtin_cpu_supports("avx2")) marker = fc_mark_avx2;
#elif defined(__aarch64__)
    if (!strcmp(name, "neon")) marker = fc_mark_neon;
#endif
    if (marker) fc_mark_words = marker;
    return marker != NULL;
}

/* Writes (size + 63) / 64 words; bits past `size` are clear. */
static inline void fc_mark_bytes(const fc_byte_set *set, const uint8_t *data, size_t size, uint64_t *bits) {
    size_t words = size / 64, left = size % 64;
    fc_mark_words(set, data, words, bits);
    if (left) {
        uint8_t padded[64] = {0};
        memcpy(padded, data + 64 * words, left);
        fc_mark_words(set, padded, 1, bits + words);
        bits[words] &= ((uint64_t)1 << left) - 1;
    }
}

/* Finds the members of a set in one block, keeping the bitmap of the stretch that it last looked at. */
typedef struct {
    const uint8_t *start; /* of the stretch */
    size_t covered;       /* its size */
    const uint8_t *end;   /* of the block */
    fc_byte_set set;
    uint64_t bits[FC_STRETCH / 64 + 2]; /* two clear words follow those in use */
} fc_scanner;

static inline void fc_scanner_start(fc_scanner *scanner, fc_byte_set set, const uint8_t *end) {
    scanner->set = set;
    scanner->start = scanner->end = end;
    scanner->covered = 0;
}

__attribute__((noinline)) static const uint8_t *fc_scan_further(fc_scanner *scanner, const uint8_t *from) {
    while (from < scanner->end) {
        size_t at = (size_t)(from - scanner->start);
        if (at >= scanner->covered) {
            size_t left = (size_t)(scanner->end - from);
            scanner->start = from;
            scanner->covered = left < FC_STRETCH ? left : FC_STRETCH;
            fc_mark_bytes(&scanner->set, from, scanner->covered, scanner->bits);
            memset(scanner->bits + (scanner->covered + 63) / 64, 0, 16);
            at = 0;
        }
        uint64_t word = scanner->bits[at / 64] >> at % 64;
        if (word) return from + __builtin_ctzll(word);
        for (at = (at | 63) + 1; at < scanner->covered; at += 64)
            if (scanner->bits[at / 64]) return scanner->start + at + __builtin_ctzll(scanner->bits[at / 64]);
        from = scanner->start + scanner->covered;
    }
    return scanner->end;
}

/* The first member at or after `from`, else the block's end. One unaligned load sees 57 bytes or more, and two
 * cover most long values without a call. */
static inline __attribute__((always_inline)) const uint8_t *fc_scan(fc_scanner *scanner, const uint8_t *from) {
    size_t at = (size_t)(from - scanner->start);
    if (__builtin_expect(at < scanner->covered, 1)) {
        const uint8_t *bits = (const uint8_t *)scanner->bits + at / 8;
        uint64_t word = fc_load_word(bits) >> at % 8;
        if (__builtin_expect(word != 0, 1)) return from + (unsigned)__builtin_ctzll(word);
        word = fc_load_word(bits + 8);
        if (word) return from + (64 - at % 8) + (unsigned)__builtin_ctzll(word);
    }
    return fc_scan_further(scanner, from);
}

typedef uint64_t fc_words2 __attribute__((vector_size(16), aligned(1), may_alias));

/* 32 bytes, of which the first `size` have all their bits set. */
static inline const uint8_t *fc_head_mask(size_t size) {
    static const uint64_t window[8] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    return (const uint8_t *)window + 32 - size;
}

/* Whether the first `size` bytes are equal, up to 32. Both sides must have 32 bytes to read. */
static inline int fc_same_head(const uint8_t *left, const uint8_t *right, size_t size) {
    const fc_words2 *a = (const fc_words2 *)left, *b = (const fc_words2 *)right;
    const fc_words2 *mask = (const fc_words2 *)fc_head_mask(size);
    fc_words2 difference = ((a[0] ^ b[0]) & mask[0]) | ((a[1] ^ b[1]) & mask[1]);
    return !(difference[0] | difference[1]);
}

static inline uint64_t fc_fold_product(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* A hash of the first `size` of 32 readable bytes. It has no branch on the size, which could not be predicted. */
static inline uint64_t fc_hash_head(const uint8_t *data, size_t size, uint64_t seed) {
    const uint8_t *mask = fc_head_mask(size);
#define FC_WORD(i) ((fc_load_word(data + 8 * i) & fc_load_word(mask + 8 * i)) ^ seed)
    return fc_fold_product(FC_WORD(0), FC_WORD(1) + 0x9E3779B97F4A7C15u) ^
           fc_fold_product(FC_WORD(2) + 0xC2B2AE3D27D4EB4Fu, FC_WORD(3));
#undef FC_WORD
}

/* Copies text 16 bytes at a time, so both sides need that much to spare. False unless all of it is ASCII that a
 * JSON string can hold as it is. */
static inline int fc_copy_unescaped(uint8_t *out, const uint8_t *data, size_t size) {
    fc_words2 found = {0, 0};
    for (size_t at = 0; at < size; at += 16) {
        fc_bytes16 vector = *(const fc_bytes16 *)(data + at);
        *(fc_bytes16 *)(out + at) = vector;
        found |= (fc_words2)((vector < 32) | (vector == '"') | (vector == '\\')) &
                 *(const fc_words2 *)fc_head_mask(size - at < 16 ? size - at : 16);
    }
    return !(found[0] | found[1]);
}

/* The offset of the first NUL or non-ASCII byte, else `size`. Values are short, so whole words beat a dispatch:
 * subtracting 1 from each byte sets the top bit of a NUL, and a borrow only disturbs the bytes after one. */
static inline size_t fc_plain_prefix(const uint8_t *data, size_t size) {
    size_t at = 0;
    for (; at + 8 <= size; at += 8) {
        uint64_t word = fc_load_word(data + at);
        uint64_t found = ((word - 0x0101010101010101u) | word) & 0x8080808080808080u;
        if (found) return at + __builtin_ctzll(found) / 8;
    }
    while (at < size && (int8_t)data[at] > 0) at++;
    return at;
}

#endif
