# PostgreSQL's binary form of each type. A `send_` function writes a field, with its length, at `out`, where there is
# room for FIELD_ROOM bytes more than the cell's text, and returns the field's end.

cdef enum:
    FIELD_ROOM = 48
    WIRE_NO_MEMORY = 1
    WIRE_MALFORMED = 2


cdef struct Wire:
    ArrowView view
    Form form
    int scale
    uint32_t oid
    const uint8_t* fill  # sent for NULL, if there is one
    int32_t fill_size
    Wire* element


cdef int setup_wire(Wire* wire, const ArrowView* view, arrow, type) except -1:
    """The server takes any bytes of the right length for a value, so this is the only check of types there is."""
    wire.view = view[0]
    wire.form = form_of(type, arrow)
    wire.oid = type.oid
    if wire.form == AS_ARRAY:
        fits = view.layout == LIST_CELLS and type.element.oid != 0
        if fits:
            setup_wire(wire.element, view.element, arrow.value_type, type.element)
    elif wire.form == AS_DECIMAL:
        fits = type.kind == "numeric" and 0 <= arrow.scale <= WIDEST_DECIMAL
        wire.scale = arrow.scale
    else:
        fits = arrow == arrow_type(type)
    if not fits:
        raise TypeError(f"Arrow's {arrow} cannot be sent as {type.sql}")
    return 0


cdef inline uint8_t* wire16(uint8_t* out, uint16_t number) noexcept nogil:
    number = swap16(number)
    memcpy(out, &number, 2)
    return out + 2


cdef inline uint8_t* wire32(uint8_t* out, uint32_t number) noexcept nogil:
    number = swap32(number)
    memcpy(out, &number, 4)
    return out + 4


cdef inline uint8_t* wire64(uint8_t* out, uint64_t number) noexcept nogil:
    number = swap64(number)
    memcpy(out, &number, 8)
    return out + 8


cdef inline uint8_t* send_numeric_header(
    uint8_t* out, int groups, int weight, bint negative, int scale
) noexcept nogil:
    """`groups` digits in base 10,000 follow; the first counts 10000 ** weight."""
    return wire16(wire16(wire16(wire16(wire32(out, 8 + 2 * groups), groups), weight), 0x4000 * negative), scale)


cdef inline uint8_t* send_decimal(uint8_t* out, int128 number, int scale) noexcept nogil:
    cdef uint128 wide = -<uint128>number if number < 0 else <uint128>number
    cdef uint16_t[12] groups  # last first
    cdef int count = 0, odd = scale & 3
    cdef uint64_t narrow
    if wide < <uint128>TENS[16]:
        wide = <uint64_t>wide * <uint64_t>TENS[-scale & 3]
    elif odd:
        groups[0] = <uint16_t>(wide % <uint128>TENS[odd]) * <uint16_t>TENS[4 - odd]
        wide //= <uint128>TENS[odd]
        count = 1
    while unlikely(wide >> 64 != 0):
        groups[count] = <uint16_t>(wide % 10000)
        wide //= 10000
        count += 1
    narrow = <uint64_t>wide
    while narrow:
        groups[count] = narrow % 10000
        narrow //= 10000
        count += 1
    out = send_numeric_header(out, count, count - 1 - (scale + 3) // 4, number < 0, scale)
    while count:
        count -= 1
        out = wire16(out, groups[count])
    return out


cdef uint8_t* send_numeric_text(uint8_t* out, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef Decimal number
    cdef int64_t first, last, group, power
    cdef int digits
    if read_decimal(&number, p, end, c'.') != end or number.scientific:
        return NULL
    if number.top > NUMERIC_WHOLE_DIGITS or number.fraction_size > NUMERIC_FRACTION_DIGITS:
        return NULL
    first, last = floor_divide(number.top - 1, 4), floor_divide(lowest_power(&number), 4)
    out = send_numeric_header(out, first - last + 1, first, number.negative, number.fraction_size)
    for group in range(first, last - 1, -1):
        digits = 0
        for power in range(4 * group + 3, 4 * group - 1, -1):
            digits = digits * 10 + decimal_digit(&number, power)
        out = wire16(out, digits)
    return out


cdef inline uint8_t* send_address(const Wire* wire, uint8_t* out, const uint8_t* p, Py_ssize_t size) noexcept nogil:
    """The family (2 or 3), the mask's bits, a byte that the server ignores, and the address with its length."""
    cdef Address address
    if wire.view.heap_end - p >= IPV4_READ and quick_ipv4(p, size, out + 8):
        return wire64(out, 0x0000000802200004ULL) + 4
    if not read_address(&address, p, p + size):
        return NULL
    out = wire32(wire32(out, 4 + address.size), (2 + (address.size == 16)) << 24 | address.bits << 16 | address.size)
    memcpy(out, address.octets, 16)
    return out + address.size


cdef inline uint8_t* send_sized(const Wire* wire, uint8_t* out, const uint8_t* p, Py_ssize_t size) noexcept nogil:
    if wire.form == AS_INET or wire.form == AS_CIDR:
        return send_address(wire, out, p, size)
    if wire.form == AS_NUMERIC:
        return send_numeric_text(out, p, p + size)
    if wire.form == AS_JSONB:
        out = wire32(out, size + 1) + 1
        (out - 1)[0] = 1  # the format's version
    else:
        out = wire32(out, size)
    if size <= 32 and wire.view.heap_end - p >= 32:
        memcpy(out, p, 32)
    elif size:
        memcpy(out, p, size)
    return out + size


cdef inline uint8_t* send_fixed(const Wire* wire, uint8_t* out, Py_ssize_t row) noexcept nogil:
    cdef const uint8_t* slots = wire.view.slots
    cdef Form form = wire.form
    if form == AS_TIMESTAMPTZ or form == AS_TIMESTAMP:
        return wire64(wire32(out, 8), (<const uint64_t*>slots)[row] - <uint64_t>(SERVER_EPOCH_DAY * DAY_MICROS))
    if form == AS_DECIMAL:
        return send_decimal(out, decimal_cell(&wire.view, row), wire.scale)
    if wire.view.width == 8:
        return wire64(wire32(out, 8), (<const uint64_t*>slots)[row])
    if wire.view.width == 4:
        return wire32(wire32(out, 4), (<const uint32_t*>slots)[row] - (SERVER_EPOCH_DAY if form == AS_DATE else 0))
    if form == AS_INT2:
        return wire16(wire32(out, 2), (<const uint16_t*>slots)[row])
    if form == AS_BOOL:
        wire32(out, 1)[0] = arrow_bit(slots, wire.view.offset + row)
        return out + 5
    memcpy(wire32(out, 16), slots + 16 * row, 16)
    return out + 20


cdef inline int put_field(Buffer* buffer, const Wire* wire, Py_ssize_t row) noexcept nogil:
    """Returns 0 or a WIRE_ code."""
    cdef const ArrowView* view = &wire.view
    cdef bint null = cell_is_null(view, row)
    cdef Py_ssize_t size = wire.fill_size if null else cell_size(view, row) if wire.form >= AS_TEXT else 0
    cdef uint8_t* out
    if unlikely(wire.form == AS_ARRAY) and not null:
        return put_array_field(buffer, wire, row)
    if not reserve(buffer, size + FIELD_ROOM):
        return WIRE_NO_MEMORY
    out = buffer.data + buffer.size
    if null:
        out = wire32(out, size if wire.fill else -1)
        if size:
            memcpy(out, wire.fill, size)
        out += size
    elif wire.form >= AS_TEXT:
        out = send_sized(wire, out, view.heap + cell_start(view, row), size)
        if unlikely(out == NULL):
            return WIRE_MALFORMED
    else:
        out = send_fixed(wire, out, row)
    buffer.size = out - buffer.data
    return 0


cdef int put_array(
    Buffer* buffer, const Wire* element, const int32_t* rows, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """The given rows or, without any, `count` rows from `first`."""
    cdef Py_ssize_t start = buffer.size, i, row
    cdef bint has_null = False
    cdef int failure
    if not reserve(buffer, 20):
        return WIRE_NO_MEMORY
    # Dimensions, whether any item is NULL, their type; then the length and lower bound of each dimension.
    wire32(wire32(wire32(wire32(wire32(buffer.data + start, count > 0), 0), element.oid), count), 1)
    buffer.size += 20 if count else 12
    for i in range(count):
        row = rows[i] if rows else first + i
        has_null |= cell_is_null(&element.view, row)
        failure = put_field(buffer, element, row)
        if failure:
            return failure
    wire32(buffer.data + start + 4, has_null)
    return 0


cdef int put_array_field(Buffer* buffer, const Wire* wire, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t start = buffer.size
    cdef int failure
    if not reserve(buffer, 4):
        return WIRE_NO_MEMORY
    buffer.size += 4
    failure = put_array(buffer, wire.element, NULL, cell_start(&wire.view, row), cell_size(&wire.view, row))
    wire32(buffer.data + start, buffer.size - start - 4)
    return failure
