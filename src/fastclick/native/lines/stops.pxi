# The members of a byte set in a block, as a list. A Scanner needs one stop before it can look for the next, which
# holds up a row of short cells; from a list, the processor reads several cells at once.

cdef struct StopList:
    ByteSet members
    const uint8_t* start    # of the stretch that is listed
    const uint8_t* covered  # its end
    const uint8_t* end      # of the block
    const uint16_t* last    # one past the last offset
    uint16_t offsets[STRETCH + 1]


cdef inline const uint16_t* stops_seek(StopList* stops, const uint8_t* p) noexcept nogil:
    """Returns a cursor for next_stop that goes on from `p`."""
    stops.covered = p
    stops.last = stops.offsets
    return stops.last


cdef inline uint16_t* list_lowest(uint16_t* out, uint64_t* word, int offset) noexcept nogil:
    out[0] = offset + lowest_bit(word[0] | 1ULL << 63)
    out += word[0] != 0
    word[0] &= word[0] - 1
    return out


cdef void list_more_stops(StopList* stops) noexcept nogil:
    """Lists the next stretch that has a member. The end of the block counts as one, again and again."""
    cdef uint64_t bits[STRETCH >> 6]
    cdef uint16_t* out = stops.offsets
    cdef uint64_t word
    cdef int size, i
    while out == &stops.offsets[0]:
        stops.start = stops.covered
        size = min(stops.end - stops.start, <Py_ssize_t>STRETCH)
        stops.covered += size
        mark_bytes(&stops.members, stops.start, size, bits)
        for i in range((size + 63) >> 6):
            word = bits[i]
            while True:  # several to a test, as the number of bits in a word cannot be predicted
                out = list_lowest(list_lowest(list_lowest(out, &word, i << 6), &word, i << 6), &word, i << 6)
                out = list_lowest(list_lowest(list_lowest(out, &word, i << 6), &word, i << 6), &word, i << 6)
                if word == 0:
                    break
        if size == 0:
            out[0] = 0
            out += 1
    stops.last = out


cdef inline const uint8_t* next_stop(StopList* stops, const uint16_t** cursor, const uint8_t* p) noexcept nogil:
    """The first member at or after `p` that the cursor has not passed, else the block's end."""
    cdef const uint8_t* stop
    while True:
        if unlikely(cursor[0] == stops.last):
            list_more_stops(stops)
            cursor[0] = stops.offsets
        stop = stops.start + cursor[0][0]
        cursor[0] += 1
        if likely(stop >= p):
            return stop
