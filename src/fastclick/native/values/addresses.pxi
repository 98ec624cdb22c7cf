# inet and cidr. They are held as the text that the server would print, so that equal addresses are equal keys.

cdef enum:
    ADDRESS_TEXT = 56  # room for any address and its mask
    IPV4_READ = 24  # bytes that quick_ipv4 may look at


cdef struct Address:
    uint8_t[16] octets
    int size  # 4 or 16
    int bits


cdef inline bint quick_octet(const uint8_t** at, const uint8_t* end, bint last, uint8_t* out) noexcept nogil:
    """Has no branch on the digits: their number is as good as random, and each wrong guess costs more than this."""
    cdef uint32_t word = <uint32_t>load_word(at[0]) ^ 0x30303030U
    cdef int size = lowest_bit((word | (word + 0x76767676U)) & 0x80808080U | 0x80000000U) >> 3
    cdef uint32_t digits
    cdef bint ended
    if last:
        size = min(size, max(end - at[0], 0))
    ended = at[0] + size == end if last else at[0][size] == c'.'
    digits = <uint64_t>swap32(word) >> (32 - 8 * size)  # 192 is now 0x010902
    at[0] += size + 1
    if out:
        out[0] = (digits >> 16) * 100 + (digits >> 8 & 0xFF) * 10 + (digits & 0xFF)
    return ended & (size > 0) & (digits <= 0x020505) & ((size == 1) | (word & 0xFF != 0))


cdef inline bint quick_ipv4(const uint8_t* p, Py_ssize_t size, uint8_t* out) noexcept nogil:
    """Whether the text is an IPv4 address as the server prints it. `out` may be NULL."""
    cdef const uint8_t* end = p + size
    cdef bint valid = quick_octet(&p, end, False, out)
    valid &= quick_octet(&p, end, False, out + 1 if out else NULL)
    valid &= quick_octet(&p, end, False, out + 2 if out else NULL)
    return valid & quick_octet(&p, end, True, out + 3 if out else NULL)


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
