# The escapes of access logs. Each function writes at most as many bytes as it reads, and returns how many. What
# is no escape stays as written. The result is bytes, not yet text: columns scrub it.

cdef inline uint64_t mark_equal(uint64_t word, uint8_t byte) noexcept nogil:
    """The top bit of each byte of `word` that is `byte`."""
    word ^= 0x0101010101010101ULL * byte
    return ~(word | ((word & 0x7F7F7F7F7F7F7F7FULL) + 0x7F7F7F7F7F7F7F7FULL)) & 0x8080808080808080ULL


cdef inline int hex_byte(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """The value of two hexadecimal digits, else a negative number."""
    if end - p < 2 or hex_digit(p[0]) < 0:
        return -1
    return hex_digit(p[0]) << 4 | hex_digit(p[1])


cdef Py_ssize_t decode_backslashes(uint8_t* out, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Apache's escapes, which include those of nginx and the load balancers."""
    cdef const char* names = b'"\\bnrtv'
    cdef const char* meanings = b'"\\\b\n\r\t\v'
    cdef const char* name
    cdef Py_ssize_t size = 0
    while p < end:
        out[size] = p[0]
        p += 1
        if (p - 1)[0] == c"\\" and p < end:
            name = <const char*>memchr(names, p[0], 7)
            if name != NULL:
                out[size] = meanings[name - names]
                p += 1
            elif p[0] == c"x" and hex_byte(p + 1, end) >= 0:
                out[size] = hex_byte(p + 1, end)
                p += 3
        size += 1
    return size


cdef Py_ssize_t decode_percents(uint8_t* out, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Moves eight bytes at a time, so `out` needs slack and must lie apart from `p`."""
    cdef uint8_t* start = out
    cdef uint64_t percents
    cdef int byte, plain
    while p < end:
        if end - p >= 8:
            percents = mark_equal(load_word(p), c"%")
            plain = lowest_bit(percents) >> 3 if percents else 8
            memcpy(out, p, 8)
            out += plain
            p += plain
            if plain == 8:
                continue
        byte = hex_byte(p + 1, end) if p[0] == c"%" else -1
        out[0] = p[0] if byte < 0 else byte
        out += 1
        p += 1 if byte < 0 else 3
    return out - start


cdef bint has_encoded_space(const uint8_t* p, const uint8_t* end) noexcept nogil:
    p = first_of(p, end, c"%")
    while p < end and hex_byte(p + 1, end) != c" ":
        p = first_of(p + 1, end, c"%")
    return p < end


cdef Py_ssize_t decode_doubled_quotes(uint8_t* out, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef Py_ssize_t size = 0
    while p < end:
        out[size] = p[0]
        p += 2 if p[0] == c'"' else 1
        size += 1
    return size


cdef Py_ssize_t decode_pluses(uint8_t* out, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    """IIS writes a space as `+`, and a plus too. The one that crawlers put before their URL is told by its place:
    `bingbot/2.0;++http://` and `(+http://`."""
    cdef Py_ssize_t i
    cdef uint64_t word
    memcpy(out, data, size)
    for i in range(0, size, 8):
        word = load_word(out + i)
        word ^= (mark_equal(word, c"+") >> 7) * (c"+" ^ c" ")
        memcpy(out + i, &word, 8)
    cdef const uint8_t* end = data + size
    cdef const uint8_t* p = first_of(data, end, c":")
    while p < end:
        i = p - data - 5 - (p > data and (p - 1)[0] == c"s")
        if i > 0 and memcmp(data + i, b"+http", 5) == 0 and (data[i - 1] == c"+" or data[i - 1] == c"("):
            out[i] = c"+"
        p = first_of(p + 1, end, c":")
    return size
