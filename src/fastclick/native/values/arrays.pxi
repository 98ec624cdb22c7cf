# Arrays of one dimension, from a JSON array or from PostgreSQL's own {a,"b c",NULL}.
# Items go to a column of the element type. They are unescaped into the array's scratch buffer.

cdef int store_json_items(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef uint8_t* text = column.scratch.data
    cdef const uint8_t* stop
    cdef Value item
    cdef int fault
    p = after_json_spaces(p + 1, end)
    while p < end - 1:
        stop = after_json_value(p, end, 0)
        if stop == NULL:
            return FAULT_INVALID
        item = Value(p, stop - p, NUMBER, 0, 0)
        if p[0] == c'"':
            item = Value(text, json_unescape(text, p + 1, stop - p - 2), STRING, QUOTED, 0)
        elif p[0] == c'[' and column.element.form not in (AS_JSON, AS_JSONB):
            return FAULT_DIMENSIONS
        elif not is_digit((stop - 1)[0]):
            item.kind = ABSENT if p[0] == c'n' else COMPOSITE if p[0] in b"[{" else BOOLEAN
        fault = column_append(column.element, &item)
        if fault:
            return fault
        p = after_json_spaces(after_json_spaces(stop, end) + 1, end)
    return 0


cdef const uint8_t* read_literal_item(Value* item, uint8_t* out, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Returns the comma after the item, or `end`; NULL if it is malformed."""
    cdef const uint8_t* start = p
    cdef bint quoted = p < end and p[0] == c'"'
    cdef int32_t size = 0
    item[0] = Value(out, 0, STRING, 0, 0)
    p += quoted
    while p < end and p[0] != (c'"' if quoted else c','):
        if not quoted and p[0] in b'"{}':
            return NULL
        if quoted or not is_space(p[0]):
            item.size = size + 1
        p += p[0] == c'\\'
        if p == end:
            return NULL
        out[size] = p[0]
        size += 1
        p += 1
    if quoted:
        p = after_spaces(p + 1, end) if p < end else NULL
        return p if p and (p == end or p[0] == c',') else NULL
    if item.size == 4 and is_word(start, start + 4, b"null"):
        item.kind = ABSENT
    return p if item.size else NULL


cdef int store_literal_items(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """`p` and `end` lie inside the braces."""
    cdef Value item
    cdef int fault
    p = after_spaces(p, end)
    if p == end:
        return 0
    if p[0] == c'{':
        return FAULT_DIMENSIONS
    while True:
        p = read_literal_item(&item, column.scratch.data, p, end)
        fault = column_append(column.element, &item) if p else FAULT_INVALID
        if fault or p == end:
            return fault
        p = after_spaces(p + 1, end)


cdef int store_array(Column* column, const uint8_t* p, const uint8_t* end, bint is_json) noexcept nogil:
    cdef Py_ssize_t scrubbed = column.element.scrubbed
    cdef int fault = FAULT_INVALID
    column.scratch.size = 0
    if not reserve(&column.scratch, end - p):
        return no_memory(column)
    if p[0] == c'[' and (is_json or valid_json(p, end - p)):
        fault = store_json_items(column, p, end)
    elif p[0] == c'{' and (end - 1)[0] == c'}' and not is_json:
        fault = store_literal_items(column, p + 1, end - 1)
    column.scrubbed += column.element.scrubbed > scrubbed
    return fault
