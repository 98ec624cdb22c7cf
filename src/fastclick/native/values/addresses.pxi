# inet and cidr. They are held as the text that the server would print, so that equal addresses are equal keys.

cdef enum:
    ADDRESS_TEXT = 56  # room for any address and its mask
    IPV4_READ = 24  # bytes that quick_ipv4 may look at


cdef struct Address:
    uint8_t[16] octets
    int size  # 4 or 16
    int bits


cdef inline uint32_t mark_non_digits(const uint8_t* p) noexcept nogil:
    """A bit for each of eight bytes that is no digit. A byte over 127 may also mark the next one."""
    cdef uint64_t word = load_word(p) ^ 0x3030303030303030ULL
    return ((word | (word + 0x7676767676767676ULL)) & 0x8080808080808080ULL) * 0x0002040810204081ULL >> 56


cdef uint32_t[5] SMALLEST_OCTET = [0xFFFFFFFFU, 0, 0x0100, 0x010000, 0xFFFFFFFFU]  # by length; only 1 to 3 can pass


cdef inline bint quick_octet(const uint8_t* p, uint32_t size, uint8_t* out) noexcept nogil:
    # In `digits`, 92 is 0x000902. The product adds up 100, 10 and 1 times its bytes in the third of its own.
    cdef uint32_t word = (<uint32_t>load_word(p) ^ 0x30303030U) << (-8 * size & 31)
    cdef uint32_t digits = swap32(word)
    out[0] = <uint8_t>((word >> 8) * 0x640A01U >> 16)
    return (digits >= SMALLEST_OCTET[min(size, 4U)]) & (digits <= 0x020505)


cdef inline bint quick_ipv4(const uint8_t* p, Py_ssize_t size, uint8_t* out) noexcept nogil:
    """Whether the text is an IPv4 address as the server prints it; if so, writes its four bytes.

    It never branches on a part's length: that is as good as random, and one wrong guess costs more than all this.
    """
    cdef uint32_t first, second, third  # the dots, from the one at that place on
    cdef int a, b, c
    if not 7 <= size <= 15:
        return False
    first = (mark_non_digits(p) | mark_non_digits(p + 8) << 8) & ((1U << size) - 1)
    second = first & (first - 1)
    third = second & (second - 1)
    if third == 0 or third & (third - 1):
        return False
    a, b, c = lowest_bit(first), lowest_bit(second), lowest_bit(third)
    return (
        ((p[a] ^ c'.') | (p[b] ^ c'.') | (p[c] ^ c'.') == 0)
        & quick_octet(p, a, out)
        & quick_octet(p + a + 1, b - a - 1, out + 1)
        & quick_octet(p + b + 1, c - b - 1, out + 2)
        & quick_octet(p + c + 1, size - c - 1, out + 3)
    )


cdef bint read_ipv4(const uint8_t* p, const uint8_t* end, uint8_t* out) noexcept nogil:
    cdef int i, octet = 0
    for i in range(4):
        if i and (p == end or p[0] != c'.'):
            return False
        p = read_digits(p + (i > 0), end, 1, 3, &octet)
        if p == NULL or octet > 255:
            return False
        out[i] = octet
    return p == end


cdef bint read_ipv6(const uint8_t* p, const uint8_t* end, uint8_t* out) noexcept nogil:
    cdef const uint8_t* start
    cdef int size = 0, gap = -1, group
    if end - p >= 2 and p[0] == c':' and p[1] == c':':
        gap = 0
        p += 2
    while p < end:
        start, group = p, 0
        while p < end and p - start < 4 and hex_digit(p[0]) >= 0:
            group = group << 4 | hex_digit(p[0])
            p += 1
        if p < end and p[0] == c'.':
            if size > 12 or not read_ipv4(start, end, out + size):
                return False
            size += 4
            break
        if p == start or size == 16 or (p < end and (p[0] != c':' or p + 1 == end)):
            return False
        out[size] = group >> 8
        out[size + 1] = group & 0xFF
        size += 2
        p += p < end
        if p < end and p[0] == c':' and gap < 0:
            gap = size
            p += 1
    if gap < 0 or size == 16:
        return gap < 0 and size == 16
    memmove(out + 16 - (size - gap), out + gap, size - gap)
    memset(out + gap, 0, 16 - size)
    return True


cdef bint read_address(Address* address, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* slash = <const uint8_t*>memchr(p, c'/', end - p)
    address.size = 16 if memchr(p, c':', end - p) else 4
    address.bits = 8 * address.size
    if slash:
        if read_digits(slash + 1, end, 1, 3, &address.bits) != end or address.bits > 8 * address.size:
            return False
        end = slash
    return read_ipv4(p, end, address.octets) if address.size == 4 else read_ipv6(p, end, address.octets)


cdef inline uint8_t* write_octet(uint8_t* out, int number) noexcept nogil:
    out[0] = c'0' + number // 100
    out += number >= 100
    out[0] = c'0' + number // 10 % 10
    out += number >= 10
    out[0] = c'0' + number % 10
    return out + 1


cdef uint8_t* write_ipv4(uint8_t* out, const uint8_t* octets) noexcept nogil:
    cdef int i
    for i in range(4):
        out = write_octet(out, octets[i])
        out[0] = c'.'
        out += i < 3
    return out


cdef uint8_t* write_ipv6(uint8_t* out, const uint8_t* octets) noexcept nogil:
    cdef int[8] groups
    cdef int i, shift, run = 0, gap = 8, gap_size = 1  # the first of the longest runs of two or more zero groups
    for i in range(8):
        groups[i] = octets[2 * i] << 8 | octets[2 * i + 1]
        run = 0 if groups[i] else run + 1
        if run > gap_size:
            gap, gap_size = i + 1 - run, run
    for i in range(8):
        out[0] = c':'
        if gap <= i < gap + gap_size:
            out += i == gap
            continue
        out += i > 0
        if i == 6 and gap == 0 and (gap_size == 6 or (gap_size == 5 and groups[5] == 0xFFFF)):
            return write_ipv4(out, octets + 12)
        for shift in range(12, -1, -4):
            out[0] = HEX_DIGITS[groups[i] >> shift & 15]
            out += (groups[i] >> shift != 0) | (shift == 0)
    out[0] = c':'
    return out + (gap + gap_size == 8)


cdef bint has_host_bits(const Address* address) noexcept nogil:
    cdef int i
    for i in range(address.bits // 8, address.size):
        if address.octets[i] & (0xFF >> max(address.bits - 8 * i, 0)):
            return True
    return False


cdef int store_address(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef uint8_t[ADDRESS_TEXT] text
    cdef uint8_t* out
    cdef Address address
    if not read_address(&address, p, end):
        return FAULT_INVALID
    if column.form == AS_CIDR and has_host_bits(&address):
        return FAULT_HOST_BITS
    out = write_ipv4(text, address.octets) if address.size == 4 else write_ipv6(text, address.octets)
    if column.form == AS_CIDR or address.bits < 8 * address.size:
        out[0] = c'/'
        out = write_octet(out + 1, address.bits)
    return put_heap(column, text, out - &text[0])
