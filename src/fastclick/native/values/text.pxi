# Text: characters, UTF-8 and scrubbing. A writer returns one of the outcomes below.

cdef extern from *:
    uint16_t swap16 "__builtin_bswap16"(uint16_t word) noexcept nogil
    uint32_t swap32 "__builtin_bswap32"(uint32_t word) noexcept nogil
    uint64_t swap64 "__builtin_bswap64"(uint64_t word) noexcept nogil

cdef enum:
    TEXT_NO_MEMORY = -1
    TEXT_UNCHANGED = 0
    TEXT_SCRUBBED = 1  # so that `|` adds outcomes up, and running out of memory prevails

cdef const char* REPLACEMENT_CHARACTER = b"\xef\xbf\xbd"
cdef const char* HEX_DIGITS = b"0123456789abcdef"


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return <uint8_t>((byte | 32) - c'a') < 26


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == c' ' or <uint8_t>(byte - c'\t') < 5


cdef int8_t[256] HEX_VALUES  # a table, because branches on digit or letter are guessed wrong half the time


cdef void fill_hex_values() noexcept:
    cdef int value
    memset(HEX_VALUES, -1, 256)
    for value in range(16):
        HEX_VALUES[<uint8_t>HEX_DIGITS[value]] = value
    for value in range(10, 16):
        HEX_VALUES[c'A' + value - 10] = value


fill_hex_values()


cdef inline int hex_digit(uint8_t byte) noexcept nogil:
    return HEX_VALUES[byte]


cdef inline const uint8_t* after_spaces(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and is_space(p[0]):
        p += 1
    return p


cdef inline const uint8_t* before_spaces(const uint8_t* start, const uint8_t* end) noexcept nogil:
    while end > start and is_space((end - 1)[0]):
        end -= 1
    return end


cdef inline const uint8_t* after_digits(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and is_digit(p[0]):
        p += 1
    return p


cdef inline const uint8_t* after_letters(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and is_letter(p[0]):
        p += 1
    return p


cdef bint begins_word(const uint8_t* p, const uint8_t* end, const char* word) noexcept nogil:
    """Whether the text is `word`, which is in lower case, or its start, in any case."""
    while p < end and word[0] and (p[0] | 32 if is_letter(p[0]) else p[0]) == <uint8_t>word[0]:
        p += 1
        word += 1
    return p == end


cdef inline bint is_word(const uint8_t* p, const uint8_t* end, const char* word) noexcept nogil:
    return begins_word(p, end, word) and word[end - p] == 0


cdef inline int utf8_step(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """The length of the character at a byte over 127; or minus the bytes that one U+FFFD stands for."""
    cdef uint8_t lead = p[0]
    cdef int length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    cdef int i
    if lead < 0xC2 or lead > 0xF4 or p + 1 == end:
        return -1
    # The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
    if p[1] < (0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80):
        return -1
    if p[1] > (0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF):
        return -1
    for i in range(2, length):
        if p + i == end or p[i] & 0xC0 != 0x80:
            return -i
    return length


cdef const uint8_t* after_clean(const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef int step
    while True:
        p += plain_prefix(p, end - p)
        if p == end or p[0] == 0:
            return p
        while p < end and p[0] > 127:
            step = utf8_step(p, end)
            if step < 0:
                return p
            p += step


cdef inline bint is_clean(const uint8_t* data, Py_ssize_t size) noexcept nogil:
    return after_clean(data, data + size) == data + size


cdef int put_scrubbed(Buffer* buffer, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    """Appends text without its NULs, and with U+FFFD wherever Python's errors="replace" puts one."""
    cdef const uint8_t* end = data + size
    cdef const uint8_t* stop
    cdef int outcome = TEXT_UNCHANGED
    while data < end:
        stop = after_clean(data, end)
        if not put(buffer, data, stop - data):
            return TEXT_NO_MEMORY
        if stop == end:
            break
        outcome = TEXT_SCRUBBED
        if stop[0] and not put(buffer, REPLACEMENT_CHARACTER, 3):
            return TEXT_NO_MEMORY
        data = stop - utf8_step(stop, end)
    return outcome


cdef inline Py_ssize_t write_utf8(uint8_t* out, uint32_t code) noexcept nogil:
    """What is no character becomes a byte that scrubbing will replace, and count."""
    if code < 0x80 or 0xD800 <= code < 0xE000 or code > 0x10FFFF:
        out[0] = code if code < 0x80 else 0xFF
        return 1
    if code < 0x800:
        out[0], out[1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
        return 2
    if code < 0x10000:
        out[0], out[1], out[2] = 0xE0 | code >> 12, 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
        return 3
    out[0], out[1] = 0xF0 | code >> 18, 0x80 | code >> 12 & 0x3F
    out[2], out[3] = 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
    return 4


cdef int fit_length(Column* column, Py_ssize_t start) noexcept nogil:
    """Applies the limit of varchar(n) and char(n) to the heap's last text: only spaces may be cut off."""
    cdef const uint8_t* p = column.heap.data + start
    cdef const uint8_t* end = column.heap.data + column.heap.size
    cdef const uint8_t* filled = end
    cdef Py_ssize_t characters = 0
    while filled > p and (filled - 1)[0] == c' ':
        filled -= 1
    if column.blank_padded:  # the server pads it again, and keys that it finds equal are equal here too
        end = filled
    while p < end:
        characters += p[0] & 0xC0 != 0x80
        if characters > column.length:
            break
        p += 1
    column.heap.size = p - column.heap.data
    return FAULT_LENGTH if p < filled else 0


cdef int store_text(Column* column, const Value* value) noexcept nogil:
    cdef Py_ssize_t start = column.heap.size
    cdef int fault
    if value.kind == COMPOSITE:
        fault = count_outcome(column, put_json(&column.heap, value))
    elif value.flags & CLEAN:
        fault = put_heap(column, value.data, value.size)
    else:
        fault = count_outcome(column, put_scrubbed(&column.heap, value.data, value.size))
    if fault or column.length < 0 or (column.heap.size - start <= column.length and not column.blank_padded):
        return fault
    return fit_length(column, start)
