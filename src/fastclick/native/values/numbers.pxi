# Integers, floats and numerics.

from libc.math cimport INFINITY, NAN, isinf
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod, strtof

cdef enum:
    NUMERIC_WHOLE_DIGITS = 131072  # the server's limits
    NUMERIC_FRACTION_DIGITS = 16383
    NUMERIC_EXPONENT = 1000  # ours: numerics are written out in full, and a few bytes must not become 100 kB


cdef inline bint set_integer(Column* column, int64_t number) noexcept nogil:
    """False if the column's type is too narrow."""
    if column.form == AS_INT8:
        (<int64_t*>column.slots.data)[column.rows] = number
        return True
    if column.form == AS_INT4:
        (<int32_t*>column.slots.data)[column.rows] = <int32_t>number
        return <int32_t>number == number
    (<int16_t*>column.slots.data)[column.rows] = <int16_t>number
    return <int16_t>number == number


cdef inline const uint8_t* add_digits(const uint8_t* p, const uint8_t* end, uint64_t* number) noexcept nogil:
    cdef uint64_t total = number[0]
    while p < end and is_digit(p[0]):
        total = total * 10 + (p[0] - c'0')
        p += 1
    number[0] = total
    return p


cdef inline bint few_digits(const uint8_t* p, int size, uint64_t* number) noexcept nogil:
    """Reads eight bytes, of which the first `size` count, with no loop whose end would be mispredicted."""
    cdef uint64_t word = (load_word(p) ^ 0x3030303030303030ULL) << (64 - 8 * size)
    if (word | (word + 0x7676767676767676ULL)) & 0x8080808080808080ULL:
        return False
    # Neighbouring digits join into pairs, pairs into fours, and those into one number.
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
    number[0] = (word * 10000 + (word >> 32)) & 0xFFFFFFFFULL
    return True


cdef inline bint has_leading_zero(const uint8_t* p, const uint8_t* end) noexcept nogil:
    return end - p > 1 and p[0] == c'0' and is_digit(p[1])


cdef inline bint quick_integer(Column* column, const Value* value) noexcept nogil:
    cdef const uint8_t* end = value.data + value.size
    cdef uint64_t number = 0
    if column.guessed and has_leading_zero(value.data, end):
        return False
    if value.flags & PADDED and 0 < value.size <= 8:
        return few_digits(value.data, value.size, &number) and set_integer(column, number)
    return 0 < value.size <= 18 and add_digits(value.data, end, &number) == end and set_integer(column, number)


cdef inline bint quick_decimal(Column* column, const Value* value) noexcept nogil:
    cdef const uint8_t* end = value.data + value.size
    cdef const uint8_t* point
    cdef uint64_t number = 0
    cdef Py_ssize_t places = 0
    if not 0 < value.size <= 19 or (column.guessed and has_leading_zero(value.data, end)):
        return False
    point = add_digits(value.data, end, &number)
    if not 0 < point - value.data <= column.length - column.scale:
        return False
    if point < end:
        places = end - point - 1
        if point[0] != (c',' if column.decimal == c',' and value.kind != NUMBER else c'.'):
            return False
        if places > column.scale or add_digits(point + 1, end, &number) != end:
            return False
    (<int128*>column.slots.data)[column.rows] = TENS[column.scale - places] * number
    return True


cdef inline bint quick_double(Column* column, const Value* value) noexcept nogil:
    """Up to 15 digits and their power of ten are both exact, so the one division rounds correctly."""
    cdef const uint8_t* end = value.data + value.size
    cdef const uint8_t* point
    cdef uint64_t number = 0
    if not 0 < value.size <= 15 or column.guessed:
        return False
    point = add_digits(value.data, end, &number)
    if point == end:
        (<double*>column.slots.data)[column.rows] = <int64_t>number
        return True
    if point == value.data or point[0] != c'.' or column.decimal == c',' or add_digits(point + 1, end, &number) != end:
        return False
    (<double*>column.slots.data)[column.rows] = <double><int64_t>number / <double><int64_t>TENS[end - point - 1]
    return True


cdef int store_integer(Column* column, const Decimal* number, bint is_json) noexcept nogil:
    cdef int128 whole = 0
    # In text, an exponent is the mark of a long id that a spreadsheet has rounded.
    if not fits_scale(number, 0) or (number.scientific and not is_json):
        return FAULT_FRACTION
    if scale_decimal(number, 0, 19, &whole) and <int64_t>whole == whole and set_integer(column, <int64_t>whole):
        return 0
    return FAULT_RANGE


cdef inline void set_float(Column* column, double number) noexcept nogil:
    if column.form == AS_FLOAT4:
        (<float*>column.slots.data)[column.rows] = <float>number
    else:
        (<double*>column.slots.data)[column.rows] = number


cdef int store_float(Column* column, const Decimal* number) noexcept nogil:
    cdef bint single = column.form == AS_FLOAT4
    cdef int64_t power = lowest_power(number)
    cdef uint64_t digits = 0
    cdef double result
    cdef char* written
    if number.whole_size + number.fraction_size <= (7 if single else 15) and (-10 if single else -18) <= power <= 0:
        # Both operands are exact, so the one division rounds correctly.
        add_digits(number.whole, number.whole + number.whole_size, &digits)
        add_digits(number.fraction, number.fraction + number.fraction_size, &digits)
        if single:
            result = <float>digits / <float><int64_t>TENS[-power]
        else:
            result = <double>digits / <double><int64_t>TENS[-power]
    else:
        # Digits and an exponent, with no decimal mark for the locale to misread.
        written = <char*>malloc(number.whole_size + number.fraction_size + 24)
        if written == NULL:
            return no_memory(column)
        memcpy(written, number.whole, number.whole_size)
        if number.fraction_size:
            memcpy(written + number.whole_size, number.fraction, number.fraction_size)
        snprintf(written + number.whole_size + number.fraction_size, 24, b"e%lld", <long long>power)
        result = strtof(written, NULL) if single else strtod(written, NULL)
        free(written)
        if isinf(result) or (result == 0 and not number.zero):
            return FAULT_RANGE
    set_float(column, -result if number.negative else result)
    return 0


cdef int store_numeric_text(Column* column, const Decimal* number) noexcept nogil:
    """A numeric that Arrow has no type for, as the server would print it."""
    cdef bint bounded = column.length >= 0
    cdef int64_t last = -column.scale if bounded else min(lowest_power(number), 0)
    cdef int64_t first = max(number.top, last, 0), power, size = 0, start = 0
    cdef int carry = decimal_digit(number, last - 1) >= 5, digit
    cdef int64_t highest = -INT64_MAX  # the power of the first digit that is not zero
    cdef uint8_t* out
    if not -NUMERIC_EXPONENT <= number.exponent <= NUMERIC_EXPONENT:
        return FAULT_RANGE
    if first > NUMERIC_WHOLE_DIGITS or -last > NUMERIC_FRACTION_DIGITS:
        return FAULT_RANGE
    # Written backwards, for the carry, with a place in front for its last step and one for the sign.
    size = start = first - min(last, 0) + 2 + (last < 0)
    if not reserve(&column.heap, size):
        return no_memory(column)
    out = column.heap.data + column.heap.size
    for power in range(min(last, 0), first + 1):
        digit = 0
        if power >= last:
            digit = decimal_digit(number, power) + carry
            carry = digit == 10
        if digit % 10:
            highest = power
        start -= 1
        out[start] = c'0' + digit % 10
        if power == -1:
            start -= 1
            out[start] = c'.'
    if bounded and highest >= column.length - column.scale:
        return FAULT_RANGE
    start += first - max(highest, 0)
    if number.negative and highest != -INT64_MAX:
        start -= 1
        out[start] = c'-'
    memmove(out, out + start, size - start)
    column.heap.size += size - start
    return 0


cdef int store_not_finite(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* word = p + (p[0] in b"+-")
    cdef bint infinite = is_word(word, end, b"inf") or is_word(word, end, b"infinity")
    if not infinite and not is_word(p, end, b"nan"):
        return FAULT_INVALID
    if column.form != AS_FLOAT4 and column.form != AS_FLOAT8:
        return FAULT_NOT_FINITE
    set_float(column, NAN if not infinite else -INFINITY if p[0] == c'-' else INFINITY)
    return 0


cdef bint looks_like_a_code(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Postal codes, phone numbers and prices can be read as numbers, but not without loss."""
    p += p[0] == c'-'
    if has_leading_zero(p, end):
        return True
    while p < end and (is_digit(p[0]) or p[0] in b".,"):
        p += 1
    return p < end and p[0] | 32 != c'e'


cdef int store_number(Column* column, const uint8_t* p, const uint8_t* end, bint is_json) noexcept nogil:
    cdef Decimal number
    cdef int fault
    if read_decimal(&number, p, end, c',' if column.decimal == c',' and not is_json else c'.') != end:
        if is_letter((end - 1)[0]):
            return store_not_finite(column, p, end)
        fault = read_formatted(column, &number, p, end)
        if fault:
            return fault
    if column.guessed and (looks_like_a_code(p, end) or (column.length >= 0 and not fits_scale(&number, column.scale))):
        return FAULT_GUESS
    if column.form <= AS_INT8:
        return store_integer(column, &number, is_json)
    if column.form == AS_DECIMAL:
        return 0 if scale_decimal(&number, column.scale, column.length, <int128*>next_slot(column)) else FAULT_RANGE
    if column.form == AS_NUMERIC:
        return store_numeric_text(column, &number)
    return store_float(column, &number)
