# What every part shares: growing buffers, and the value that a tokenizer hands to a column builder.

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset

cdef extern from *:
    bint likely(bint condition) noexcept nogil
    bint unlikely(bint condition) noexcept nogil

cdef enum:
    # Bytes past the end of a buffer's contents that may always be read and overwritten, so that short
    # copies can move whole vectors.
    SLACK = 64
    MAX_RECORD = 64 << 20
    MAX_DEPTH = 512


cdef struct Buffer:
    uint8_t* data
    Py_ssize_t size
    Py_ssize_t capacity  # not counting SLACK


cdef bint grow(Buffer* buffer, Py_ssize_t more) noexcept nogil:
    cdef Py_ssize_t capacity = max(buffer.size + more, 2 * buffer.capacity, 256)
    cdef uint8_t* data = <uint8_t*>realloc(buffer.data, capacity + SLACK)
    if data == NULL:
        return False
    buffer.data = data
    buffer.capacity = capacity
    return True


cdef inline bint reserve(Buffer* buffer, Py_ssize_t more) noexcept nogil:
    """Makes room for `more` bytes; false when memory has run out."""
    return likely(buffer.size + more < buffer.capacity) or grow(buffer, more)


cdef inline bint put(Buffer* buffer, const void* data, Py_ssize_t size) noexcept nogil:
    if not reserve(buffer, size):
        return False
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size
    return True


cdef inline void release(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    memset(buffer, 0, sizeof(Buffer))


cdef enum ValueKind:
    ABSENT = 0  # no value: a missing field, a JSON null, an empty unquoted cell
    STRING      # text, after the format's last unescaping
    NUMBER      # a JSON number, as written
    BOOLEAN     # JSON true or false, as written
    COMPOSITE   # a valid JSON object or array, as written: still escaped, and not scrubbed
    INSTANT     # a time that the tokenizer has already read, in `micros`

cdef enum ValueFlags:
    CLEAN = 1   # known to be valid UTF-8 with no NUL
    PADDED = 2  # SLACK bytes past its end may be read
    QUOTED = 4  # a STRING that was a JSON string: a json column stores it as one
    NAIVE = 8   # an INSTANT that named no zone: `micros` is what the clock showed, and the column applies --timezone
    DAY = 16    # a NAIVE INSTANT that had no time of day
    RAW = 32    # a STRING of bytes, which a bytea column takes as they are
    LATE = 64   # an INSTANT written as 24:00:00 or 23:59:60, whose date is that of the day that it ends
    IPV4 = 128  # a PADDED STRING that has passed quick_ipv4


cdef struct Value:
    const uint8_t* data
    int32_t size
    uint8_t kind
    uint8_t flags
    int64_t micros  # since 1970, UTC
