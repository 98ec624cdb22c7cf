# The small types: boolean, uuid, bytea and enums. Each takes what the server's text input takes.

cdef int store_bool(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    if column.guessed and not (is_word(p, end, b"true") or is_word(p, end, b"false")):
        return FAULT_GUESS
    if begins_word(p, end, b"true") or begins_word(p, end, b"yes") or is_word(p, end, b"on") or is_word(p, end, b"1"):
        column.slots.data[column.rows] = 1
    elif begins_word(p, end, b"false") or begins_word(p, end, b"no") or is_word(p, end, b"0"):
        column.slots.data[column.rows] = 0
    elif end - p > 1 and begins_word(p, end, b"off"):
        column.slots.data[column.rows] = 0
    else:
        return FAULT_INVALID
    return 0


cdef inline int read_hex_byte(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Negative if there is none."""
    return hex_digit(p[0]) * 16 | hex_digit(p[1]) if end - p >= 2 else -1


cdef int store_uuid(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef uint8_t* out = <uint8_t*>next_slot(column)
    cdef int i, byte
    if p[0] == c'{' and (end - 1)[0] == c'}':
        p += 1
        end -= 1
    for i in range(16):
        if i and i % 2 == 0 and p < end and p[0] == c'-':
            p += 1
        byte = read_hex_byte(p, end)
        if byte < 0:
            return FAULT_INVALID
        out[i] = byte
        p += 2
    return 0 if p == end else FAULT_INVALID


cdef int store_hex_bytes(Buffer* heap, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef int byte
    while True:
        p = after_json_spaces(p, end)  # the server skips the same four
        if p == end:
            return 0
        byte = read_hex_byte(p, end)
        if byte < 0:
            return FAULT_INVALID
        heap.data[heap.size] = byte
        heap.size += 1
        p += 2


cdef int store_escaped_bytes(Buffer* heap, const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end:
        heap.data[heap.size] = p[0]
        if p[0] != c'\\':
            p += 1
        elif end - p >= 2 and p[1] == c'\\':
            p += 2
        elif end - p >= 4 and c'0' <= p[1] <= c'3' and c'0' <= p[2] <= c'7' and c'0' <= p[3] <= c'7':
            heap.data[heap.size] = (p[1] & 7) << 6 | (p[2] & 7) << 3 | p[3] & 7
            p += 4
        else:
            return FAULT_INVALID
        heap.size += 1
    return 0


cdef int store_bytea(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    if not reserve(&column.heap, end - p):
        return no_memory(column)
    if end - p >= 2 and p[0] == c'\\' and p[1] == c'x':
        return store_hex_bytes(&column.heap, p + 2, end)
    return store_escaped_bytes(&column.heap, p, end)


cdef int store_label(Column* column, const Value* value) noexcept nogil:
    cdef const uint8_t* label = column.labels
    cdef Py_ssize_t size
    while label < column.labels + column.labels_size:
        size = strlen(<const char*>label)
        if size == value.size and memcmp(label, value.data, size) == 0:
            return put_heap(column, label, size)
        label += size + 1
    return FAULT_LABEL
