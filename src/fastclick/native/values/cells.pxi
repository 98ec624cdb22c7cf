# A cell of any Arrow array as a Value, as if a tokenizer had read it. Numbers become their exact text, and nested
# values JSON. Types are told apart by the format strings of Arrow's C data interface.

from libc.math cimport fabs, isnan, ldexp
from libc.stdlib cimport atoi
from libc.string cimport strchr

cdef enum:
    CELL_TEXT = 128  # room for any scalar's text


cdef inline int write_unsigned(uint8_t* out, uint64_t number) noexcept nogil:
    cdef int size = 1, i
    while size < 20 and number >= <uint64_t>TENS[size]:
        size += 1
    for i in range(size - 1, -1, -1):
        out[i] = c'0' + number % 10
        number //= 10
    return size


cdef inline int write_signed(uint8_t* out, int64_t number) noexcept nogil:
    out[0] = c'-'
    if number < 0:
        return 1 + write_unsigned(out + 1, -<uint64_t>number)
    return write_unsigned(out, number)


cdef int place_point(uint8_t* out, int size, int scale) noexcept nogil:
    """Divides the integer that is written at `out` by 10 ** scale."""
    cdef int sign = out[0] == c'-'
    cdef int zeros = max(scale + 1 - (size - sign), 0)
    if scale == 0:
        return size
    if not 0 < scale < 80:
        out[size] = c'e'
        return size + 1 + write_signed(out + size + 1, -<int64_t>scale)
    memmove(out + sign + zeros, out + sign, size - sign)
    memset(out + sign, c'0', zeros)
    size += zeros
    memmove(out + size - scale + 1, out + size - scale, scale)
    out[size - scale] = c'.'
    return size + 1


cdef int write_wide(uint8_t* out, const uint8_t* data, int width) noexcept nogil:
    """A signed integer of 4 to 32 bytes, by long division."""
    cdef uint32_t[8] limbs
    cdef uint8_t[80] digits
    cdef int negative = data[width - 1] >> 7, count = width // 4, start = 80, i
    cdef uint64_t carry = negative
    memcpy(limbs, data, width)
    for i in range(count if negative else 0):
        carry += <uint32_t>~limbs[i]
        limbs[i] = <uint32_t>carry
        carry >>= 32
    while count:
        if count > 1 and limbs[count - 1] == 0:
            count -= 1
            continue
        carry = 0
        for i in range(count - 1, -1, -1):
            carry = carry << 32 | limbs[i]
            limbs[i] = carry // 10
            carry %= 10
        start -= 1
        digits[start] = c'0' + carry
        count -= count == 1 and limbs[0] == 0
    out[0] = c'-'
    memcpy(out + negative, &digits[start], 80 - start)
    return negative + 80 - start


cdef int write_decimal_cell(uint8_t* out, const char* format, const uint8_t* slots, int64_t at) noexcept nogil:
    """The format is d:precision,scale and perhaps ,bits."""
    cdef const char* scale = strchr(format, c',') + 1
    cdef const char* bits = strchr(scale, c',')
    cdef int width = atoi(bits + 1) // 8 if bits else 16
    cdef int128 number = 0
    if width == 16:
        memcpy(&number, slots + at * 16, 16)
        if number == <int64_t>number:
            return place_point(out, write_signed(out, <int64_t>number), atoi(scale))
    return place_point(out, write_wide(out, slots + at * width, width), atoi(scale))


cdef int write_float(uint8_t* out, double number, bint single) noexcept nogil:
    """The fewest digits that read back as the same finite number."""
    cdef char* text = <char*>out
    cdef int sure = 6 if single else 15, places, digits, size = 0
    cdef double scaled, back
    for places in range(7 if number else 0):  # most are short; printing and reading back is ten times slower
        scaled = rint(number * <int64_t>TENS[places])
        back = scaled / <int64_t>TENS[places]
        if fabs(scaled) < <int64_t>TENS[sure] and (<float>back if single else back) == number:
            return place_point(out, write_signed(out, <int64_t>scaled), places)
    for digits in range(sure, sure + 4):
        size = snprintf(text, CELL_TEXT, b"%.*g", digits, number)
        if (strtof(text, NULL) if single else strtod(text, NULL)) == number:
            break
    if strchr(text, c','):  # the locale's
        strchr(text, c',')[0] = c'.'
    return size


cdef double half_float(uint16_t bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31, fraction = bits & 1023
    cdef double size = ldexp(fraction + 1024, exponent - 25) if exponent else ldexp(fraction, -24)
    if exponent == 31:
        size = NAN if fraction else INFINITY
    return -size if bits >> 15 else size


cdef inline void set_word(Value* value, const char* word, uint8_t kind) noexcept nogil:
    value[0] = Value(<const uint8_t*>word, strlen(word), kind, CLEAN | QUOTED, 0)


cdef void read_float_cell(Value* value, uint8_t* text, char code, const uint8_t* slots, int64_t at) noexcept nogil:
    cdef double number
    if code == c'e':
        number = half_float((<const uint16_t*>slots)[at])
    else:
        number = (<const float*>slots)[at] if code == c'f' else (<const double*>slots)[at]
    if isnan(number):
        set_word(value, b"NaN", STRING)
    elif isinf(number):
        set_word(value, &(<const char*>b"-Infinity")[number > 0], STRING)
    else:
        value.size = write_float(text, number, code != c'g')


cdef void read_time_cell(
    Value* value, uint8_t* text, const char* format, const uint8_t* slots, int64_t at
) noexcept nogil:
    """The format is t; d, t, s or D (date, time, timestamp, duration); the unit; and for a timestamp :zone."""
    cdef char kind = format[1], unit = format[2]
    cdef int places = 0 if unit == c's' else 3 if unit == c'm' else 6 if unit == c'u' else 9
    cdef int64_t count = integer_at(slots, 4 if unit == c'D' or (kind == c't' and places < 6) else 8, at)
    cdef int128 micros = <int128>count * DAY_MICROS if unit == c'D' else <int128>count * TENS[max(6 - places, 0)]
    if unit == c'n':
        micros = floor_divide(count, 1000) + (count - <int128>floor_divide(count, 1000) * 1000 >= 500)
    value.kind = STRING
    if kind == c'D':
        value.size = place_point(text, write_signed(text, count), places) + 8
        memcpy(text + value.size - 8, b" seconds", 8)
    elif kind == c't' and 0 <= micros <= DAY_MICROS:
        value.size = write_clock(text, <int64_t>micros)
    elif kind != c't' and FIRST_DAY * DAY_MICROS <= micros < END_DAY * DAY_MICROS:
        value.kind = INSTANT
        value.micros = <int64_t>micros
        value.flags = NAIVE | DAY if kind == c'd' else NAIVE if format[4] == 0 else 0
    else:
        set_word(value, &(<const char*>b"-infinity")[micros > 0], STRING)


cdef void read_bytes_cell(Value* value, const char* format, const ArrowArray* array, int64_t at) noexcept nogil:
    cdef const uint8_t* slots = array.buffers[1]
    cdef const int32_t* view = <const int32_t*>slots + 4 * at if format[0] == c'v' else NULL
    cdef int width = 8 if format[0] in b"UZ" else 4
    cdef int64_t size, following = 0
    if view:  # a size; then up to 12 bytes of text, or a prefix, a buffer and a place in it
        size = view[0]
        value.data = <const uint8_t*>&view[1] if size <= 12 else array.buffers[2 + view[2]] + view[3]
    elif format[0] == c'w':
        size = atoi(format + 2)
        value.data = slots + at * size
    else:
        size = integer_at(slots, width, at + 1) - integer_at(slots, width, at)
        value.data = array.buffers[2] + integer_at(slots, width, at) if size else slots
        following = integer_at(slots, width, array.offset + array.length) - integer_at(slots, width, at + 1)
    value.size = min(size, INT32_MAX)
    value.kind = STRING
    value.flags = (0 if format[view != NULL] in b"uU" else RAW) | (PADDED if following >= SLACK else 0)


cdef inline int64_t integer_cell(char code, const uint8_t* slots, int64_t at) noexcept nogil:
    """Capitals are unsigned."""
    cdef int width = 8 if code in b"lL" else 4 if code in b"iI" else 2 if code in b"sS" else 1
    cdef int64_t number = integer_at(slots, width, at)
    return number & ((1LL << 8 * width) - 1) if code in b"CSI" else number


cdef bint read_cell(
    Value* value, uint8_t* text, Buffer* nested, const ArrowSchema* schema, const ArrowArray* array, int64_t row
) noexcept nogil:
    """A scalar's text goes in `text`; a nested value is appended to `nested`. False when memory has run out."""
    cdef const char* format = schema.format
    cdef char code = format[0]
    cdef int64_t at = array.offset + row
    cdef Py_ssize_t start = nested.size
    value[0] = Value(text, 0, NUMBER, CLEAN | QUOTED, 0)
    if code == c'n' or (array.null_count and array.buffers[0] and not arrow_bit(array.buffers[0], at)):
        value.kind = ABSENT
    elif schema.dictionary:
        return read_cell(
            value, text, nested, schema.dictionary, array.dictionary, integer_cell(code, array.buffers[1], at)
        )
    elif code in b"uUzZvw":
        read_bytes_cell(value, format, array, at)
    elif code in b"cCsSiIl":
        value.size = write_signed(text, integer_cell(code, array.buffers[1], at))
    elif code == c'L':
        value.size = write_unsigned(text, integer_cell(code, array.buffers[1], at))
    elif code in b"efg":
        read_float_cell(value, text, code, array.buffers[1], at)
    elif code == c'd':
        value.size = write_decimal_cell(text, format, array.buffers[1], at)
    elif code == c't':
        read_time_cell(value, text, format, array.buffers[1], at)
    elif code == c'b':
        set_word(value, <const char*>b"true" if arrow_bit(array.buffers[1], at) else <const char*>b"false", BOOLEAN)
    elif put_nested(nested, schema, array, at) and nested.size - start <= INT32_MAX:
        value[0] = Value(nested.data + start, nested.size - start, COMPOSITE, 0, 0)
    else:
        return False
    return True


cdef bint put_hex(Buffer* buffer, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    if not reserve(buffer, 2 * size):
        return False
    for i in range(size):
        buffer.data[buffer.size] = HEX_DIGITS[data[i] >> 4]
        buffer.data[buffer.size + 1] = HEX_DIGITS[data[i] & 15]
        buffer.size += 2
    return True


cdef bint put_unscrubbed_string(Buffer* buffer, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """A JSON string that leaves scrubbing, and counting it, to the column."""
    cdef const uint8_t* stop
    cdef bint done = put(buffer, b'"', 1)
    while done and p < end:
        stop = after_unescaped(p, end)
        done = put(buffer, p, stop - p) and (stop == end or put_json_escape(buffer, stop[0]))
        p = stop + (stop < end)
    return done and put(buffer, b'"', 1)


cdef bint put_cell(
    Buffer* buffer, const ArrowSchema* schema, const ArrowArray* array, int64_t row, bint as_key
) noexcept nogil:
    cdef uint8_t[CELL_TEXT] text
    cdef Value value
    if not read_cell(&value, text, buffer, schema, array, row):
        return False
    if value.kind == COMPOSITE:  # already in place
        return True
    if value.flags & RAW:
        return put(buffer, b'"\\\\x', 4) and put_hex(buffer, value.data, value.size) and put(buffer, b'"', 1)
    if value.kind == STRING or (as_key and value.kind != INSTANT):
        return put_unscrubbed_string(buffer, value.data, value.data + value.size)
    return put_json(buffer, &value) != TEXT_NO_MEMORY


cdef bint put_struct(Buffer* buffer, const ArrowSchema* schema, const ArrowArray* array, int64_t at) noexcept nogil:
    cdef const uint8_t* name
    cdef bint done = put(buffer, b"{", 1)
    cdef int64_t i
    for i in range(schema.n_children):
        name = <const uint8_t*>schema.children[i].name
        done = done and put(buffer, b",", i > 0) and put_unscrubbed_string(buffer, name, name + strlen(<char*>name))
        done = done and put(buffer, b":", 1) and put_cell(buffer, schema.children[i], array.children[i], at, False)
    return done and put(buffer, b"}", 1)


cdef bint put_entry(Buffer* buffer, const ArrowSchema* schema, const ArrowArray* array, int64_t row) noexcept nogil:
    return (
        put_cell(buffer, schema.children[0], array.children[0], array.offset + row, True)
        and put(buffer, b":", 1)
        and put_cell(buffer, schema.children[1], array.children[1], array.offset + row, False)
    )


cdef bint put_nested(Buffer* buffer, const ArrowSchema* schema, const ArrowArray* array, int64_t at) noexcept nogil:
    """The format is +s (struct), +m (map), +l or +L (list), +vl or +vL (list view), or +w:size."""
    cdef char code = schema.format[1]
    cdef int width = 8 if schema.format[1 + (code == c'v')] == c'L' else 4
    cdef int64_t first, count, i
    cdef bint done
    if code == c's':
        return put_struct(buffer, schema, array, at)
    if code == c'w':
        count = atoi(schema.format + 3)
        first = at * count
    else:
        first = integer_at(array.buffers[1], width, at)
        if code == c'v':
            count = integer_at(array.buffers[2], width, at)
        else:
            count = integer_at(array.buffers[1], width, at + 1) - first
    done = put(buffer, &(<const char*>b"[{")[code == c'm'], 1)
    for i in range(first, first + count):
        done = done and put(buffer, b",", i > first)
        if code == c'm':
            done = done and put_entry(buffer, schema.children[0], array.children[0], i)
        else:
            done = done and put_cell(buffer, schema.children[0], array.children[0], i, False)
    return done and put(buffer, &(<const char*>b"]}")[code == c'm'], 1)


cdef bint can_read_cells(const ArrowSchema* schema) noexcept:
    cdef bytes format = schema.format
    cdef int64_t i
    if format.startswith((b"+u", b"+r", b"ti")):  # unions, run-end encoding, calendar intervals
        return False
    if format == b"+m" and schema.children[0].children[0].format[0] == c'+':
        return False
    for i in range(schema.n_children):
        if not can_read_cells(schema.children[i]):
            return False
    return schema.dictionary == NULL or can_read_cells(schema.dictionary)
