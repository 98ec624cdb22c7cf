# The column builder, which every tokenizer feeds.
#
#   column_setup(column, pick, spelling)   on a zeroed Column; column_release undoes it, also after an error
#   column_append(column, value)           nogil. Returns 0, or a code for fault_reason, and then the row is NULL.
#                                          Applies `exact`; `rescue` is for the caller.
#   column_append_null(column)             nogil
#   column_rewind(column, rows)            nogil. Drops the later rows.
#   column_finish(column)                  the rows as an Arrow array; zeroes `rows` and `scrubbed` for the next block
#
# Running out of memory is remembered, and column_finish raises it, so that no caller has to check.
#
# Each type has a `store_` function that writes into the next row's slot, or onto the heap, and returns a fault code.
# The common types also have a `quick_` function, which takes only the usual spelling and leaves all else to `store_`.

from fastclick.types import BPCHAR_OID, arrow_type

cdef enum Form:
    # In slots of fixed width
    AS_INT2
    AS_INT4
    AS_INT8
    AS_FLOAT4
    AS_FLOAT8
    AS_DECIMAL
    AS_BOOL
    AS_DATE
    AS_TIMESTAMP
    AS_TIMESTAMPTZ
    AS_UUID
    # From here on the slots hold offsets
    AS_TEXT
    AS_OTHER
    AS_ENUM
    AS_NUMERIC
    AS_INET
    AS_CIDR
    AS_JSON
    AS_JSONB
    AS_BYTEA
    AS_ARRAY

cdef dict FORMS = {
    "int2": AS_INT2, "int4": AS_INT4, "int8": AS_INT8, "float4": AS_FLOAT4, "float8": AS_FLOAT8, "bool": AS_BOOL,
    "date": AS_DATE, "timestamp": AS_TIMESTAMP, "timestamptz": AS_TIMESTAMPTZ, "uuid": AS_UUID, "text": AS_TEXT,
    "other": AS_OTHER, "enum": AS_ENUM, "numeric": AS_NUMERIC, "inet": AS_INET, "cidr": AS_CIDR, "json": AS_JSON,
    "jsonb": AS_JSONB, "bytea": AS_BYTEA, "array": AS_ARRAY,
}


cdef struct Column:
    Py_ssize_t rows
    Py_ssize_t room  # rows that `slots` and `validity` can hold
    Buffer slots
    Buffer heap
    int32_t plain  # clean text of up to this many bytes is stored as it is; -1 if none is
    Form form
    int width  # of a slot
    int length  # ColumnType.length, or -1
    int scale
    uint8_t decimal  # the mark that the user stated, or 0
    bint exact
    bint guessed
    bint blank_padded
    bint out_of_memory
    Py_ssize_t nulls
    Py_ssize_t scrubbed
    Buffer validity  # set in advance, so that only a NULL touches it
    Buffer scratch
    Py_ssize_t last_rows  # the previous block's sizes
    Py_ssize_t last_heap
    Zone* zone
    Zone* day_zone
    const char* time_format
    const char* date_format  # the part of time_format before the time of day
    const uint8_t* labels  # each ends with NUL
    Py_ssize_t labels_size
    Column* element
    PyObject* keep  # a ColumnObjects


@cython.final
@cython.internal
cdef class ColumnObjects:
    """What a Column points into."""

    cdef readonly object type, arrow
    cdef bytes time_format, date_format, labels


cdef Form form_of(type, arrow) except *:
    return AS_DECIMAL if isinstance(arrow, pa.Decimal128Type) else FORMS[type.kind]


cdef int column_setup(Column* column, pick, spelling) except -1:
    column.guessed = pick.guessed
    return setup_for_type(column, pick.type, pick.exact, spelling)


cdef int setup_for_type(Column* column, type, bint exact, spelling) except -1:
    cdef ColumnObjects keep = ColumnObjects.__new__(ColumnObjects)
    Py_INCREF(keep)
    column.keep = <PyObject*>keep
    keep.type = type
    keep.arrow = arrow_type(type)
    column.form = form_of(type, keep.arrow)
    column.width = 4 if column.form >= AS_TEXT else max(1, keep.arrow.bit_width // 8)
    column.length = -1 if type.length is None else type.length
    column.scale = type.scale or 0
    column.exact = exact
    column.decimal = ord(spelling.decimal) if spelling.decimal else 0
    column.blank_padded = type.oid == BPCHAR_OID and column.length >= 0
    column.plain = -1
    if column.form == AS_TEXT and not column.blank_padded:
        column.plain = INT32_MAX if column.length < 0 else column.length
    elif column.form == AS_ENUM:
        keep.labels = "".join([label + "\0" for label in type.labels]).encode()
        column.labels = keep.labels
        column.labels_size = len(keep.labels)
    elif AS_DATE <= column.form <= AS_TIMESTAMPTZ:
        setup_times(column, keep, spelling)
    elif column.form == AS_ARRAY:
        column.element = <Column*>calloc(1, sizeof(Column))
        if column.element == NULL:
            raise MemoryError
        setup_for_type(column.element, type.element, exact, spelling)
    return 0


cdef void column_release(Column* column) noexcept:
    if column.element:
        column_release(column.element)
        free(column.element)
    release(&column.slots)
    release(&column.heap)
    release(&column.validity)
    release(&column.scratch)
    Py_XDECREF(column.keep)
    memset(column, 0, sizeof(Column))


cdef int no_memory(Column* column) noexcept nogil:
    column.out_of_memory = True
    return NO_VALUE


cdef bint add_room(Column* column) noexcept nogil:
    cdef Buffer* validity = &column.validity
    cdef Py_ssize_t room, more
    cdef bint done
    if column.slots.data:
        done = grow(&column.slots, 0)
    else:
        done = obtain_buffer(&column.slots, max(column.last_rows, 64) * column.width)
        if done:
            (<int32_t*>column.slots.data)[0] = 0
    if done and column.heap.data == NULL and AS_TEXT <= column.form < AS_ARRAY:
        done = obtain_buffer(&column.heap, column.last_heap)
    room = column.slots.capacity // column.width  # the last offset lies in the slack
    more = room // 8 + 1 - validity.size
    if not (done and reserve(validity, more)):
        no_memory(column)
        return False
    if more > 0:
        memset(validity.data + validity.size, 0xFF, more)
        validity.size += more
    column.room = room
    return True


cdef inline int32_t* column_offsets(const Column* column) noexcept nogil:
    return <int32_t*>column.slots.data


cdef inline void* next_slot(const Column* column) noexcept nogil:
    return column.slots.data + column.rows * column.width


cdef inline int put_heap(Column* column, const void* data, Py_ssize_t size) noexcept nogil:
    return 0 if put(&column.heap, data, size) else no_memory(column)


cdef inline int count_outcome(Column* column, int outcome) noexcept nogil:
    """Turns a text writer's outcome into a fault code."""
    if outcome == TEXT_NO_MEMORY:
        return no_memory(column)
    if outcome and column.exact:
        return FAULT_INEXACT
    column.scrubbed += outcome
    return 0


cdef inline void drop_unfinished(Column* column) noexcept nogil:
    if column.form == AS_ARRAY:
        column_rewind(column.element, column_offsets(column)[column.rows])
    elif column.form >= AS_TEXT:
        column.heap.size = column_offsets(column)[column.rows]


cdef void column_append_null(Column* column) noexcept nogil:
    cdef Py_ssize_t row = column.rows
    if unlikely(row == column.room) and not add_room(column):
        return
    if column.form >= AS_TEXT:
        column_offsets(column)[row + 1] = column_offsets(column)[row]
    else:
        memset(next_slot(column), 0, 16)
    column.validity.data[row >> 3] &= ~(1 << (row & 7))
    column.nulls += 1
    column.rows = row + 1


cdef void column_rewind(Column* column, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t row
    if rows >= column.rows:
        return
    for row in range(rows, column.rows):
        column.nulls -= not column.validity.data[row >> 3] >> (row & 7) & 1
        column.validity.data[row >> 3] |= 1 << (row & 7)
    column.rows = rows
    drop_unfinished(column)


cdef inline bint append_plain(Column* column, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    """Adds a row of padded text that needs no more checks, if the heap has room for it."""
    cdef Py_ssize_t end = column.heap.size + size, row = column.rows + 1
    cdef uint8_t* out = column.heap.data + column.heap.size
    if unlikely(end >= column.heap.capacity):
        return False
    column.heap.size = end
    column.rows = row
    column_offsets(column)[row] = <int32_t>end
    # A block's columns outgrow the cache, and a store that misses it holds up all those behind it.
    prefetch(out + 512)
    if size <= 32:
        memcpy(out, data, 32)
    else:
        prefetch(out + 576)
        memcpy(out, data, size)
    return True


cdef inline int column_append(Column* column, const Value* value) noexcept nogil:
    if unlikely(column.rows == column.room) and not add_room(column):
        return 0
    if value.size <= column.plain and value.kind == STRING and value.flags & (CLEAN | PADDED) == CLEAN | PADDED:
        if likely(append_plain(column, value.data, value.size)):
            return 0
    return append_typed(column, value)


cdef int append_typed(Column* column, const Value* value) noexcept nogil:
    cdef Form form = column.form
    cdef uint8_t[4] octets
    cdef bint done = False
    if value.kind == STRING or value.kind == NUMBER:
        if form == AS_TIMESTAMPTZ:
            done = quick_timestamp(column, value)
        elif form == AS_DECIMAL:
            done = quick_decimal(column, value)
        elif form <= AS_INT8:
            done = quick_integer(column, value)
        elif form == AS_FLOAT8:
            done = quick_double(column, value)
        elif value.flags & PADDED:
            if form == AS_INET:
                if value.flags & IPV4 or quick_ipv4(value.data, value.size, octets):
                    if append_plain(column, value.data, value.size):
                        return 0
            elif value.size <= column.plain and is_clean(value.data, value.size):
                if append_plain(column, value.data, value.size):
                    return 0
    elif value.kind == ABSENT:
        column_append_null(column)
        return 0
    elif value.kind == INSTANT and form == AS_TIMESTAMPTZ and column.length < 0 and not value.flags & NAIVE:
        (<int64_t*>column.slots.data)[column.rows] = value.micros
        done = True
    if not done:
        return append_stored(column, value)
    column.rows += 1
    return 0


cdef int append_stored(Column* column, const Value* value) noexcept nogil:
    cdef Py_ssize_t scrubbed = column.scrubbed
    cdef int fault = store_value(column, value)
    if fault:
        column.scrubbed = scrubbed
        drop_unfinished(column)
        column_append_null(column)
        return max(fault, 0)
    column.rows += 1
    if column.form >= AS_TEXT:
        column_offsets(column)[column.rows] = <int32_t>(column.element.rows if column.element else column.heap.size)
    return 0


cdef int store_value(Column* column, const Value* value) noexcept nogil:
    """The types to which every byte matters."""
    cdef Form form = column.form
    cdef uint8_t[INSTANT_TEXT] text
    cdef Value written
    if value.kind == INSTANT:
        if AS_DATE <= form <= AS_TIMESTAMPTZ:
            return store_instant(column, value.micros, value.flags)
        written = Value(&text[0], write_instant(text, value), STRING, CLEAN | QUOTED, 0)
        return store_value(column, &written)
    if form == AS_TEXT:
        return store_text(column, value)
    if (form == AS_JSON or form == AS_JSONB) and (value.size or value.flags & QUOTED):
        return store_json(column, value)
    if form == AS_BYTEA and value.flags & RAW:
        return put_heap(column, value.data, value.size)
    if value.size == 0:
        return NO_VALUE
    if form == AS_OTHER:
        return store_text(column, value)
    if form == AS_ENUM:
        return store_label(column, value)
    if form == AS_BYTEA:
        return store_bytea(column, value.data, value.data + value.size)
    return store_trimmed(column, value)


cdef int store_trimmed(Column* column, const Value* value) noexcept nogil:
    """The types that ignore spaces around a value."""
    cdef Form form = column.form
    cdef const uint8_t* p = after_spaces(value.data, value.data + value.size)
    cdef const uint8_t* end = before_spaces(p, value.data + value.size)
    if p == end:
        return NO_VALUE
    if form <= AS_DECIMAL or form == AS_NUMERIC:
        return store_number(column, p, end, value.kind == NUMBER)
    if form == AS_BOOL:
        return store_bool(column, p, end)
    if form == AS_UUID:
        return store_uuid(column, p, end)
    if form == AS_INET or form == AS_CIDR:
        return store_address(column, p, end)
    if form == AS_ARRAY:
        return store_array(column, p, end, value.kind == COMPOSITE)
    return store_time(column, p, end)


cdef void pack_bits(uint8_t* data, Py_ssize_t count) noexcept nogil:
    """In place, from a byte a row to Arrow's bit a row. The product gathers eight low bits in its top byte."""
    cdef Py_ssize_t i
    memset(data + count, 0, 8)
    for i in range((count + 7) // 8):
        data[i] = load_word(data + 8 * i) * 0x0102040810204080ULL >> 56


cdef object column_finish(Column* column):
    cdef Py_ssize_t rows = column.rows, nulls = column.nulls
    if column.room == 0:
        add_room(column)
    if column.out_of_memory or column.heap.size > INT32_MAX:
        raise MemoryError
    column.last_rows = rows
    column.last_heap = column.heap.size
    column.rows = column.room = column.nulls = column.scrubbed = 0
    buffers = [give_to_arrow(&column.validity, (rows + 7) // 8) if nulls else None]
    if column.form == AS_BOOL:
        pack_bits(column.slots.data, rows)
        buffers.append(give_to_arrow(&column.slots, (rows + 7) // 8))
    else:
        buffers.append(give_to_arrow(&column.slots, (rows + (column.form >= AS_TEXT)) * column.width))
    if column.heap.data:
        buffers.append(give_to_arrow(&column.heap, column.heap.size))
    children = [column_finish(column.element)] if column.element else None
    return pa.Array.from_buffers((<ColumnObjects>column.keep).arrow, rows, buffers, nulls, 0, children)
