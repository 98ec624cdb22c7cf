# Durations in any unit become exact decimal milliseconds: digits and a power of ten, never a float.

cdef struct Duration:
    uint64_t digits
    int power  # the duration is digits * 10**power milliseconds

cdef enum:
    DURATION_POWERS = 40  # beyond this either way, it is no duration
    DURATION_TEXT = DURATION_POWERS + 24

cdef uint64_t DURATION_DIGITS = 10ULL ** 18


cdef inline const uint8_t* duration_number(const uint8_t* p, const uint8_t* end, Duration* out) noexcept nogil:
    """Reads `12`, `0.25` or `7.2e-05`, and returns its end; NULL if there is none or it has too many digits."""
    cdef const uint8_t* start = p
    cdef bint fraction = False
    out.digits = 0
    out.power = 0
    while p < end:
        if is_digit(p[0]):
            if out.digits >= DURATION_DIGITS or out.power < -DURATION_POWERS:
                return NULL
            out.digits = out.digits * 10 + (p[0] - c"0")
            out.power -= fraction
        elif p[0] == c"." and not fraction:
            fraction = True
        else:
            break
        p += 1
    if p - start == fraction:
        return NULL
    return duration_exponent(p + 1, end, out) if p < end and p[0] | 32 == c"e" else p


cdef const uint8_t* duration_exponent(const uint8_t* p, const uint8_t* end, Duration* out) noexcept nogil:
    cdef bint negative = p < end and p[0] == c"-"
    cdef int exponent = 0
    p += p < end and (negative or p[0] == c"+")
    if p == end:
        return NULL
    while p < end and is_digit(p[0]) and exponent < DURATION_POWERS:
        exponent = exponent * 10 + (p[0] - c"0")
        p += 1
    out.power += -exponent if negative else exponent
    return p


cdef inline bint duration_refine(Duration* duration, int power) noexcept nogil:
    while duration.power > power:
        if duration.digits >= DURATION_DIGITS // 10:
            return False
        duration.digits *= 10
        duration.power -= 1
    return duration.digits < DURATION_DIGITS


cdef inline bint duration_add(Duration* total, Duration part) noexcept nogil:
    if not duration_refine(total, part.power) or not duration_refine(&part, total.power):
        return False
    total.digits += part.digits
    return True


cdef const uint8_t* duration_unit(const uint8_t* p, const uint8_t* end, Duration* part) noexcept nogil:
    """Applies one of Go's unit names, and returns its end."""
    cdef const uint8_t* start = p
    while p < end and not is_digit(p[0]):
        p += 1
    if p - start == 1 and start[0] == c"s":
        part.power += 3
    elif p - start == 1 and (start[0] == c"m" or start[0] == c"h") and part.digits < DURATION_DIGITS // 36:
        part.digits *= 6 if start[0] == c"m" else 36
        part.power += 4 if start[0] == c"m" else 5
    elif p - start == 2 and start[1] == c"s" and (start[0] == c"m" or start[0] == c"u" or start[0] == c"n"):
        part.power -= 0 if start[0] == c"m" else 3 if start[0] == c"u" else 6
    elif p - start == 3 and memcmp(start, b"\xc2\xb5s", 3) == 0:
        part.power -= 3
    else:
        return NULL
    return p


cdef bint duration_with_units(const uint8_t* p, const uint8_t* end, Duration* total) noexcept nogil:
    """Reads `6.31ms` or `1m32.05s`."""
    cdef Duration part
    total.digits = 0
    total.power = 0
    while p < end:
        p = duration_number(p, end, &part)
        if p != NULL:
            p = duration_unit(p, end, &part)
        if p == NULL or not duration_add(total, part):
            return False
    return True


cdef inline int duration_text(uint8_t* out, Duration duration) noexcept nogil:
    """Writes at most DURATION_TEXT bytes, with no exponent and no needless zeros. Returns 0 if out of range."""
    cdef uint8_t backwards[DURATION_TEXT]
    cdef int size = 0, i
    if duration.digits == 0:
        duration.power = 0
    while duration.power < 0 and duration.digits % 10 == 0:
        duration.digits //= 10
        duration.power += 1
    if not -DURATION_POWERS <= duration.power <= DURATION_POWERS:
        return 0
    while size < duration.power:
        backwards[size] = c"0"
        size += 1
    while True:
        backwards[size] = c"0" + duration.digits % 10
        duration.digits //= 10
        size += 1
        if size == -duration.power:
            backwards[size] = c"."
            size += 1
        elif duration.digits == 0 and size > -duration.power:
            break
    for i in range(size):
        out[i] = backwards[size - 1 - i]
    return size
