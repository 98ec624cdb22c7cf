# Finds the parts of a logged value: the address in a client, the port of a host, the scheme of a URL.

cdef inline void set_part(Value* out, const Value* cell, const uint8_t* start, const uint8_t* end) noexcept nogil:
    """Cells are only ever split at ASCII bytes, so a part is as clean as the whole."""
    out.data = start
    out.size = end - start
    out.kind = STRING
    out.flags = cell.flags


cdef inline const uint8_t* first_of(const uint8_t* p, const uint8_t* end, uint8_t byte) noexcept nogil:
    cdef const uint8_t* found = <const uint8_t*>memchr(p, byte, end - p)
    return end if found == NULL else found


cdef inline const uint8_t* after_last(const uint8_t* start, const uint8_t* p, uint8_t byte) noexcept nogil:
    """Just past the last `byte` before `p`, else `start`."""
    while p > start and (p - 1)[0] != byte:
        p -= 1
    return p


cdef inline bint is_capital(uint8_t byte) noexcept nogil:
    return c"A" <= byte <= c"Z"


cdef inline const uint8_t* port_colon(const uint8_t* start, const uint8_t* end) noexcept nogil:
    """The colon of a final `:port`, else `end`."""
    cdef const uint8_t* p = end
    while p > start and is_digit((p - 1)[0]):
        p -= 1
    return p - 1 if start + 1 < p < end and (p - 1)[0] == c":" else end


cdef inline bint separates_addresses(uint8_t byte) noexcept nogil:
    return byte == c"," or byte == c" " or byte == c'"' or byte == c"[" or byte == c"]"


cdef inline bint is_address(const uint8_t* data, Py_ssize_t size) noexcept nogil:
    cdef uint8_t octets[16]
    return read_ipv6(data, data + size, octets) or read_ipv4(data, data + size, octets)


cdef bint is_private(const Address* address) noexcept nogil:
    """Also loopback and link-local addresses."""
    cdef uint8_t a = address.octets[0], b = address.octets[1]
    if address.size == 16:
        return a == 0 or a & 0xFE == 0xFC or a == 0xFE and b & 0xC0 == 0x80
    return a == 10 or a == 127 or a == 172 and b & 0xF0 == 16 or a == 192 and b == 168 or a == 169 and b == 254


cdef void find_address(const Value* client, Value* out) noexcept nogil:
    """The address of a client such as `unknown, 192.0.2.1:5000`, `[::1]` or `fe80::1%3`. Of several, it is the
    first public one, as those before it lie in the visitor's own network; with none public, the first."""
    cdef const uint8_t* p = client.data
    cdef const uint8_t* end = p + client.size
    cdef const uint8_t* start
    cdef const uint8_t* stop
    cdef Address address
    while p < end:
        start = p
        while p < end and not separates_addresses(p[0]):
            p += 1
        stop = first_of(start, p, c"%")
        if first_of(start, stop, c":") == port_colon(start, stop):
            stop = port_colon(start, stop)
        if memchr(start, c"/", stop - start) == NULL and read_address(&address, start, stop):
            if out.kind == ABSENT or not is_private(&address):
                set_part(out, client, start, stop)
            if not is_private(&address):
                return
        p += p < end


cdef inline bint is_no_value(const uint8_t* data, Py_ssize_t size) noexcept nogil:
    return size == 0 or (size == 1) & (data[0] == c"-")


cdef inline bint is_protocol(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Such as `HTTP/1.1` or `RTSP/1.0`."""
    cdef const uint8_t* start = p
    while p < end and is_capital(p[0] & ~32):
        p += 1
    return p - start >= 3 and end - p >= 2 and p[0] == c"/" and is_digit(p[1])


cdef inline const uint8_t* after_scheme(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """What follows `scheme://`, else NULL."""
    cdef const uint8_t* start = p
    p += 4 if end - p > 4 and memcmp(p, b"http", 4) == 0 else 0
    while p < end and is_capital(p[0] & ~32):
        p += 1
    return p + 3 if p > start and end - p >= 3 and memcmp(p, b"://", 3) == 0 else NULL
