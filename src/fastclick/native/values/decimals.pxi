# Reads a written number exactly, as digits and a power of ten. Integers, floats, numerics and epochs all start here.

from libc.string cimport strlen

cdef extern from *:
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"

cdef enum:
    WIDEST_DECIMAL = 38  # digits that 128 bits hold

cdef int128[WIDEST_DECIMAL + 1] TENS


cdef void fill_tens() noexcept:
    cdef int i
    TENS[0] = 1
    for i in range(WIDEST_DECIMAL):
        TENS[i + 1] = TENS[i] * 10


fill_tens()


cdef struct Decimal:
    const uint8_t* whole
    const uint8_t* fraction
    int64_t whole_size
    int64_t fraction_size
    int64_t exponent
    int64_t top  # the value is below 10 ** top, and at least a tenth of that
    bint zero
    bint negative
    bint scientific


cdef inline int decimal_digit(const Decimal* number, int64_t power) noexcept nogil:
    """The digit that counts 10 ** power."""
    power -= number.exponent
    if power >= 0:
        return number.whole[number.whole_size - 1 - power] - c'0' if power < number.whole_size else 0
    return number.fraction[-1 - power] - c'0' if -power <= number.fraction_size else 0


cdef inline int64_t lowest_power(const Decimal* number) noexcept nogil:
    return number.exponent - number.fraction_size


cdef const uint8_t* read_exponent(Decimal* number, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* digit = p + 1 + (end - p > 1 and p[1] in b"+-")
    if digit >= end or p[0] | 32 != c'e' or not is_digit(digit[0]):
        return p
    while digit < end and is_digit(digit[0]):
        number.exponent = min(number.exponent * 10 + digit[0] - c'0', INT32_MAX)
        digit += 1
    if p[1] == c'-':
        number.exponent = -number.exponent
    number.scientific = True
    return digit


cdef const uint8_t* read_decimal(Decimal* number, const uint8_t* p, const uint8_t* end, uint8_t mark) noexcept nogil:
    """Returns the end of the number at `p`, or NULL if there is none."""
    memset(number, 0, sizeof(Decimal))
    if p < end and p[0] in b"+-":
        number.negative = p[0] == c'-'
        p += 1
    number.whole = p
    p = after_digits(p, end)
    number.whole_size = p - number.whole
    if p < end and p[0] == mark:
        number.fraction = p + 1
        p = after_digits(p + 1, end)
        number.fraction_size = p - number.fraction
    if number.whole_size + number.fraction_size == 0:
        return NULL
    if p < end:
        p = read_exponent(number, p, end)
    number.top = number.whole_size + number.exponent
    while number.top > lowest_power(number) and decimal_digit(number, number.top - 1) == 0:
        number.top -= 1
    if number.top == lowest_power(number):
        number.zero = True
        number.top = 0
    return p


cdef bint scale_decimal(const Decimal* number, int scale, int digits, int128* out) noexcept nogil:
    """The number times 10 ** scale, with halves rounded away from zero. False if that has more than `digits`."""
    cdef int128 scaled = 0
    cdef int64_t power
    if number.top + scale > digits and not number.zero:
        return False
    for power in range(number.top - 1, -scale - 1, -1):
        scaled = scaled * 10 + decimal_digit(number, power)
    scaled += decimal_digit(number, -scale - 1) >= 5
    out[0] = -scaled if number.negative else scaled
    return scaled < TENS[digits]


cdef bint fits_scale(const Decimal* number, int scale) noexcept nogil:
    """Whether rounding to `scale` places would change nothing."""
    cdef int64_t power
    if number.zero:
        return True
    for power in range(lowest_power(number), min(-scale, number.top)):
        if decimal_digit(number, power):
            return False
    return True


cdef int match_any(const uint8_t* p, const uint8_t* end, const char* choices) noexcept nogil:
    """The length of whichever of the choices, each ended by `|`, is at `p`; or 0."""
    cdef int size
    while choices[0]:
        size = <const char*>memchr(choices, c'|', strlen(choices)) - choices
        if end - p >= size and memcmp(p, choices, size) == 0:
            return size
        choices += size + 1
    return 0


cdef const char* BLANKS = b" |\xc2\xa0|\xe2\x80\xaf|"  # also the two that do not break
cdef const char* GROUP_MARKS = b" |\xc2\xa0|\xe2\x80\xaf|'|\xe2\x80\x99|"
cdef const char* CURRENCY_SIGNS = b"$|\xe2\x82\xac|\xc2\xa3|\xc2\xa5|"  # and euro, pound, yen
cdef const char* MINUS_SIGNS = b"-|\xe2\x88\x92|"


cdef const uint8_t* copy_groups(Buffer* plain, const uint8_t* p, const uint8_t* end, uint8_t mark) noexcept nogil:
    """Copies the whole part of a number without its thousands separators, and returns its end."""
    cdef const uint8_t* stop = after_digits(p, end)
    cdef const uint8_t* first = stop
    cdef int size = 1 if stop < end and stop[0] == c'.' + c',' - mark else match_any(stop, end, GROUP_MARKS)
    put(plain, p, stop - p)
    if size == 0 or not 1 <= stop - p <= 3 or p[0] == c'0':
        return stop
    while end - stop > size and memcmp(stop, first, size) == 0 and after_digits(stop + size, end) - stop == size + 3:
        put(plain, stop + size, 3)
        stop += size + 3
    return stop


cdef int read_formatted(Column* column, Decimal* number, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """A number as a spreadsheet shows it: in groups of three, with a currency sign, or in brackets if negative."""
    cdef Buffer* plain = &column.scratch
    cdef uint8_t mark = column.decimal or c'.'
    cdef bint bracketed = p[0] == c'(' and (end - 1)[0] == c')'
    cdef const uint8_t* stop
    cdef int minus, currency
    plain.size = 0
    if not reserve(plain, end - p):
        return no_memory(column)
    p += bracketed
    end -= bracketed
    minus = match_any(p, end, MINUS_SIGNS)
    currency = match_any(p + minus, end, CURRENCY_SIGNS)
    p += minus + currency
    if currency:
        p += match_any(p, end, BLANKS)
        if not minus:
            minus = match_any(p, end, MINUS_SIGNS)
            p += minus
    stop = copy_groups(plain, p, end, mark)
    # 1,234 alone is a thousand times more in one country than in the next.
    if not column.decimal and stop - p == plain.size + 1 and (stop - 4)[0] == c',' and (stop == end or stop[0] != mark):
        return FAULT_SEPARATOR
    p = stop
    if p < end and p[0] == mark:
        stop = after_digits(p + 1, end)
        put(plain, p, stop - p)
    if end - stop > 1 and stop[0] in b".," and is_digit(stop[1]):
        return FAULT_SEPARATOR if stop[0] != mark else FAULT_INVALID
    if not currency:
        stop += match_any(stop, end, BLANKS)
        stop += match_any(stop, end, CURRENCY_SIGNS)
    if stop != end or (minus and bracketed) or not read_decimal(number, plain.data, plain.data + plain.size, mark):
        return FAULT_INVALID
    number.negative = minus or bracketed
    return 0
