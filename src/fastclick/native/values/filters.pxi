# A Bloom filter of the hashes of keys. A key has four bits of one word, so that it costs one cache miss.

cdef enum:
    FILTER_AHEAD = 16  # keys


cdef inline uint64_t filter_bits(uint64_t hash) noexcept nogil:
    return 1ULL << (hash & 63) | 1ULL << (hash >> 6 & 63) | 1ULL << (hash >> 12 & 63) | 1ULL << (hash >> 18 & 63)


@cython.final
cdef class HashFilter:
    """With 16 bits a key, it wrongly holds one key in 200. Only one thread at a time may add to it."""

    cdef uint64_t[::1] words

    def __cinit__(self, Py_ssize_t size):
        self.words = np.zeros(min(max(size // 8, 1), INT32_MAX), np.uint64)

    cdef inline uint64_t* word_of(self, uint64_t hash) noexcept nogil:
        return &self.words[(hash >> 32) * self.words.shape[0] >> 32]

    def add(self, const uint64_t[::1] hashes):
        cdef Py_ssize_t count = hashes.shape[0], i
        with nogil:
            for i in range(count):
                prefetch(self.word_of(hashes[min(i + FILTER_AHEAD, count - 1)]))
                self.word_of(hashes[i])[0] |= filter_bits(hashes[i])

    def may_hold(self, const uint64_t[::1] hashes):
        cdef Py_ssize_t count = hashes.shape[0], i
        result = np.empty(count, np.bool_)
        cdef uint8_t[::1] held = result.view(np.uint8)
        with nogil:
            for i in range(count):
                prefetch(self.word_of(hashes[min(i + FILTER_AHEAD, count - 1)]))
                held[i] = filter_bits(hashes[i]) & ~self.word_of(hashes[i])[0] == 0
        return result
