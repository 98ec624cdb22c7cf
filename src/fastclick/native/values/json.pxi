# JSON as a value: escaping, unescaping, scrubbing, and checking text that no JSON tokenizer has seen.

cdef inline int read_code_unit(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """The number in a u-escape at `p`; negative if there is none."""
    if end - p < 6 or p[0] != c'\\' or p[1] != c'u':
        return -1
    # A bad digit is -1, which makes the whole negative.
    return hex_digit(p[2]) * 4096 | hex_digit(p[3]) * 256 | hex_digit(p[4]) * 16 | hex_digit(p[5])


cdef inline uint8_t escaped_byte(uint8_t letter) noexcept nogil:
    """What a backslash and this letter mean; 0 if nothing."""
    if letter in b'"\\/':
        return letter
    if letter == c'n':
        return c'\n'
    if letter == c'r':
        return c'\r'
    return c'\t' if letter == c't' else 8 if letter == c'b' else 12 if letter == c'f' else 0


cdef inline int read_json_escape(const uint8_t* p, const uint8_t* end, uint32_t* code) noexcept nogil:
    """Reads the escape at a backslash, a surrogate pair as one. Returns its length, or 0 if it is none."""
    cdef int unit = read_code_unit(p, end), low
    if unit < 0:
        code[0] = escaped_byte(p[1]) if end - p > 1 else 0
        return 2 if code[0] else 0
    code[0] = unit
    if 0xD800 <= unit < 0xDC00:
        low = read_code_unit(p + 6, end)
        if 0xDC00 <= low < 0xE000:
            code[0] = 0x10000 + ((unit - 0xD800) << 10) + low - 0xDC00
            return 12
    return 6


cdef inline const uint8_t* next_backslash(const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* found = <const uint8_t*>memchr(p, c'\\', end - p)
    return found if found else end


cdef Py_ssize_t json_unescape(uint8_t* out, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    """Writes at most `size` bytes, still to be scrubbed. Returns how many, or -1 for a bad escape."""
    cdef const uint8_t* end = data + size
    cdef const uint8_t* stop
    cdef Py_ssize_t written = 0
    cdef uint32_t code = 0
    cdef int length
    while data < end:
        if data[0] != c'\\':
            if end - data > 1 and data[1] == c'\\':  # a space between escaped words is not worth two calls
                out[written] = data[0]
                stop = data + 1
            else:
                stop = next_backslash(data, end)
                memmove(out + written, data, stop - data)
            written += stop - data
            data = stop
            continue
        length = read_json_escape(data, end, &code)
        if length == 0:
            return -1
        written += write_utf8(out + written, code)
        data += length
    return written


cdef bint put_json_escape(Buffer* buffer, uint8_t byte) noexcept nogil:
    cdef char[6] escape
    memcpy(escape, b"\\u00", 4)
    if byte >= 32 or byte == c'\n' or byte == c'\r' or byte == c'\t':
        escape[1] = c'n' if byte == c'\n' else c'r' if byte == c'\r' else c't' if byte == c'\t' else <char>byte
        return put(buffer, escape, 2)
    escape[4] = HEX_DIGITS[byte >> 4]
    escape[5] = HEX_DIGITS[byte & 15]
    return put(buffer, escape, 6)


cdef inline int put_verbatim(Buffer* buffer, const void* data, Py_ssize_t size) noexcept nogil:
    return TEXT_UNCHANGED if put(buffer, data, size) else TEXT_NO_MEMORY


cdef inline const uint8_t* after_unescaped(const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef uint64_t ones = 0x0101010101010101ULL, word, found
    while end - p >= 8:
        # Subtracting borrows from the top bit of a byte below 32, or of one that the exclusive or has made zero.
        word = load_word(p)
        found = ((word - 32 * ones) | ((word ^ c'"' * ones) - ones) | ((word ^ c'\\' * ones) - ones)) & ~word
        if found & 128 * ones:
            return p + (lowest_bit(found & 128 * ones) >> 3)
        p += 8
    while p < end and p[0] >= 32 and p[0] != c'"' and p[0] != c'\\':
        p += 1
    return p


cdef int put_json_string(Buffer* buffer, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    cdef const uint8_t* end = data + size
    cdef const uint8_t* stop
    cdef int outcome = put_verbatim(buffer, b'"', 1)
    while data < end:
        stop = after_unescaped(data, end)
        outcome |= put_scrubbed(buffer, data, stop - data)
        if stop == end:
            break
        if stop[0] == 0:
            outcome |= TEXT_SCRUBBED
        elif not put_json_escape(buffer, stop[0]):
            return TEXT_NO_MEMORY
        data = stop + 1
    return outcome | put_verbatim(buffer, b'"', 1)


cdef int put_json_text(Buffer* buffer, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Appends valid JSON, scrubbing also the escapes that jsonb refuses: NUL and lone surrogates."""
    cdef const uint8_t* copied = p
    cdef int outcome = TEXT_UNCHANGED, length
    cdef uint32_t code = 0
    while True:
        p = next_backslash(p, end)
        if p == end:
            return outcome | put_scrubbed(buffer, copied, end - copied)
        length = read_json_escape(p, end, &code)
        if length and (code == 0 or 0xD800 <= code < 0xE000):
            outcome |= TEXT_SCRUBBED | put_scrubbed(buffer, copied, p - copied)
            outcome |= put_verbatim(buffer, REPLACEMENT_CHARACTER, 3 if code else 0)
            copied = p + length
        p += max(length, 1)


cdef int put_json(Buffer* buffer, const Value* value) noexcept nogil:
    cdef uint8_t[INSTANT_TEXT] text
    if value.kind == STRING:
        return put_json_string(buffer, value.data, value.size)
    if value.kind == COMPOSITE:
        return put_json_text(buffer, value.data, value.data + value.size)
    if value.kind == INSTANT:
        return put_json_string(buffer, text, write_instant(text, value))
    if value.kind == ABSENT:
        return put_verbatim(buffer, b"null", 4)
    return put_verbatim(buffer, value.data, value.size)


# Each `after_json_` function returns the end of what it names, or NULL if that is not valid.

cdef inline const uint8_t* after_json_spaces(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and p[0] in b" \t\r\n":
        p += 1
    return p


cdef const uint8_t* after_json_string(const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef uint32_t code = 0
    cdef int length = 1
    if p == end or p[0] != c'"':
        return NULL
    while length:
        p = after_unescaped(p + length, end)
        if p == end or p[0] < 32:
            return NULL
        if p[0] == c'"':
            return p + 1
        length = read_json_escape(p, end, &code)
    return NULL


cdef inline const uint8_t* after_json_digits(const uint8_t* p, const uint8_t* end) noexcept nogil:
    return after_digits(p, end) if p < end and is_digit(p[0]) else NULL


cdef const uint8_t* after_json_number(const uint8_t* p, const uint8_t* end) noexcept nogil:
    p += p[0] == c'-'
    p = p + 1 if p < end and p[0] == c'0' else after_json_digits(p, end)
    if p and p < end and p[0] == c'.':
        p = after_json_digits(p + 1, end)
    if p and p < end and p[0] | 32 == c'e':
        p = after_json_digits(p + 1 + (p + 1 < end and p[1] in b"+-"), end)
    return p


cdef const uint8_t* after_json_container(const uint8_t* p, const uint8_t* end, int depth) noexcept nogil:
    cdef uint8_t closer = p[0] + 2  # true of both kinds of bracket
    p = after_json_spaces(p + 1, end)
    if p < end and p[0] == closer:
        return p + 1
    while True:
        if closer == c'}':
            p = after_json_string(p, end)
            p = after_json_spaces(p, end) if p else end
            if p == end or p[0] != c':':
                return NULL
            p = after_json_spaces(p + 1, end)
        p = after_json_value(p, end, depth)
        p = after_json_spaces(p, end) if p else end
        if p == end or p[0] != c',':
            return p + 1 if p < end and p[0] == closer else NULL
        p = after_json_spaces(p + 1, end)


cdef const uint8_t* after_json_value(const uint8_t* p, const uint8_t* end, int depth) noexcept nogil:
    if p == end:
        return NULL
    if p[0] == c'"':
        return after_json_string(p, end)
    if p[0] in b"[{":
        return after_json_container(p, end, depth + 1) if depth < MAX_DEPTH else NULL
    if end - p >= 4 and (memcmp(p, b"true", 4) == 0 or memcmp(p, b"null", 4) == 0):
        return p + 4
    if end - p >= 5 and memcmp(p, b"false", 5) == 0:
        return p + 5
    return after_json_number(p, end)


cdef bint valid_json(const uint8_t* data, Py_ssize_t size) noexcept nogil:
    cdef const uint8_t* end = data + size
    cdef const uint8_t* stop = after_json_value(after_json_spaces(data, end), end, 0)
    return stop != NULL and after_json_spaces(stop, end) == end


cdef int store_json(Column* column, const Value* value) noexcept nogil:
    cdef Buffer* text = &column.scratch
    cdef int outcome
    if value.kind != STRING or value.flags & QUOTED:
        return count_outcome(column, put_json(&column.heap, value))
    text.size = 0
    outcome = put_scrubbed(text, value.data, value.size)
    if not valid_json(text.data, text.size):
        return FAULT_INVALID
    return count_outcome(column, outcome | put_json_text(&column.heap, text.data, text.data + text.size))
