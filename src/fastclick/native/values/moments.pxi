# Reads a time by a format of strptime's codes, for --time-format and log formats.
#
# Clear a Moment, call read_moment once for each part that the input has (a date, a time, an offset), then
# moment_value. Reading checks only the shape; whether there is such a day is for moment_value to say.
# Functions that read return the end of what they matched, or NULL.

from libc.math cimport rint


cdef struct Moment:
    int year  # -1 until read
    int month
    int day
    int day_of_year  # -1 unless read
    int hour  # -1 until read
    int minute
    int second
    int micros
    int half  # 0 after AM, 12 after PM, else -1
    int offset  # seconds east
    bint zoned
    bint is_epoch
    int64_t epoch  # in microseconds


cdef inline void moment_clear(Moment* moment) noexcept nogil:
    memset(moment, 0, sizeof(Moment))
    moment.year = moment.day_of_year = moment.hour = moment.half = -1
    moment.month = moment.day = 1


cdef const char** MONTH_NAMES = [
    b"january", b"february", b"march", b"april", b"may", b"june",
    b"july", b"august", b"september", b"october", b"november", b"december",
]
cdef const char** WEEKDAY_NAMES = [b"monday", b"tuesday", b"wednesday", b"thursday", b"friday", b"saturday", b"sunday"]

# The abbreviations of RFC 2822 and a few more, with the meanings that the server gives them.
cdef const char** ZONE_NAMES = [
    b"z", b"utc", b"gmt", b"ut", b"est", b"edt", b"cst", b"cdt", b"mst", b"mdt", b"pst", b"pdt",
    b"wet", b"bst", b"cet", b"cest", b"eet", b"eest", b"jst",
]
cdef int[19] ZONE_HOURS = [0, 0, 0, 0, -5, -4, -6, -5, -7, -6, -8, -7, 0, 1, 1, 2, 2, 3, 9]


cdef inline const uint8_t* read_digits(
    const uint8_t* p, const uint8_t* end, int fewest, int most, int* out
) noexcept nogil:
    cdef uint64_t number = 0
    cdef const uint8_t* stop = add_digits(p, p + min(most, end - p), &number)
    out[0] = <int>number
    return stop if stop - p >= fewest else NULL


cdef const uint8_t* read_name(
    const uint8_t* p, const uint8_t* end, const char** names, int count, int* number
) noexcept nogil:
    """A month or a weekday, or its first three letters or more. Numbers start at 1."""
    cdef const uint8_t* stop = after_letters(p, end)
    cdef int i
    if stop - p >= 3:
        for i in range(count):
            if begins_word(p, stop, names[i]):
                number[0] = i + 1
                return stop
    return NULL


cdef inline const uint8_t* read_fraction(const uint8_t* p, const uint8_t* end, int* micros) noexcept nogil:
    cdef const uint8_t* stop
    cdef uint64_t digits = 0
    stop = add_digits(p, p + min(15, end - p), &digits)
    if stop - p <= 6:
        micros[0] = <int>digits * <int>TENS[6 - (stop - p)]
        return stop if stop > p else NULL
    # The server's own arithmetic, so that halves fall the same way.
    micros[0] = <int>rint(<double>digits / <double><int64_t>TENS[stop - p] * 1e6)
    return after_digits(stop, end)


cdef const uint8_t* read_offset(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """+02, +0200, +02:00 or +02:00:00, from its sign."""
    cdef int sign = -1 if p[0] == c'-' else 1, hours = 0, minutes = 0, seconds = 0
    cdef Py_ssize_t digits = after_digits(p + 1, end) - p - 1
    if digits not in (1, 2, 4):
        return NULL
    p = read_digits(p + 1, end, 1, 2, &hours)
    if digits == 4:
        p = read_digits(p, end, 2, 2, &minutes)
    elif end - p >= 3 and p[0] == c':':
        p = read_digits(p + 1, end, 2, 2, &minutes)
        if p and end - p >= 3 and p[0] == c':' and is_digit(p[1]):
            p = read_digits(p + 1, end, 2, 2, &seconds)
    moment.offset = sign * (hours * 3600 + minutes * 60 + seconds)
    moment.zoned = True
    return p if hours <= 15 and minutes < 60 and seconds < 60 else NULL


cdef const uint8_t* read_zone(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* stop = after_letters(p, end)
    cdef int i
    if p < end and p[0] in b"+-":
        return read_offset(moment, p, end)
    # JavaScript's GMT+0100. GMT+1 stays unread: to POSIX and the server it lies west of Greenwich.
    if end - stop >= 5 and stop[0] in b"+-" and is_word(p, stop, b"gmt") and after_digits(stop + 1, end) == stop + 5:
        return read_offset(moment, stop, end)
    for i in range(19):
        if is_word(p, stop, ZONE_NAMES[i]):
            if not moment.zoned:
                moment.offset = ZONE_HOURS[i] * 3600
            moment.zoned = True
            return stop
    return NULL


cdef const uint8_t* read_half(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    if end - p < 2 or p[1] | 32 != c'm' or (p[0] | 32 != c'a' and p[0] | 32 != c'p'):
        return NULL
    moment.half = 12 if p[0] | 32 == c'p' else 0
    return p + 2


cdef void set_epoch(Moment* moment, const Decimal* number, int unit) noexcept nogil:
    """`unit` is how many decimal places of a second the number counts in."""
    cdef int128 micros = 0
    moment.is_epoch = True
    moment.epoch = END_DAY * DAY_MICROS
    if scale_decimal(number, 6 - unit, 18, &micros):
        moment.epoch = <int64_t>micros


cdef const uint8_t* read_epoch(
    Moment* moment, const uint8_t* p, const uint8_t* end, int unit, uint8_t following
) noexcept nogil:
    cdef Decimal number
    # A point that the format spells out is not the number's to take.
    p = read_decimal(&number, p, end, c'0' if following == c'.' else c'.')
    if p:
        set_epoch(moment, &number, unit)
    return p


cdef const uint8_t* read_code(Moment* moment, char code, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef int weekday = 0
    if code == c'Y':
        return read_digits(p, end, 4, 4, &moment.year)
    if code == c'y':
        p = read_digits(p, end, 2, 2, &moment.year)
        moment.year += 2000 if moment.year < 69 else 1900
        return p
    if code == c'm':
        return read_digits(p, end, 1, 2, &moment.month)
    if code in b"de":
        return read_digits(p + (p < end and p[0] == c' '), end, 1, 2, &moment.day)
    if code == c'j':
        return read_digits(p, end, 1, 3, &moment.day_of_year)
    if code in b"HkIl":
        return read_digits(p + (p < end and p[0] == c' '), end, 1, 2, &moment.hour)
    if code == c'M':
        return read_digits(p, end, 1, 2, &moment.minute)
    if code == c'S':
        return read_digits(p, end, 1, 2, &moment.second)
    if code == c'f':
        return read_fraction(p, end, &moment.micros)
    if code in b"bBh":
        return read_name(p, end, MONTH_NAMES, 12, &moment.month)
    if code in b"aA":
        return read_name(p, end, WEEKDAY_NAMES, 7, &weekday)
    if code in b"pP":
        return read_half(moment, p, end)
    if code in b"zZ":
        return read_zone(moment, p, end)
    if code in b"nt":
        return after_spaces(p, end)
    if code == c'%':
        return p + 1 if p < end and p[0] == c'%' else NULL
    if code in b"TRFD":
        return read_moment(moment, expand_code(code), p, end)
    return NULL


cdef inline const char* expand_code(char code) noexcept nogil:
    if code == c'T':
        return b"%H:%M:%S"
    if code == c'R':
        return b"%H:%M"
    if code == c'F':
        return b"%Y-%m-%d"
    return b"%m/%d/%y"


cdef const uint8_t* read_moment(
    Moment* moment, const char* format, const uint8_t* p, const uint8_t* end
) noexcept nogil:
    cdef int unit
    while p and format[0]:
        if format[0] == c'%' and format[1]:
            unit = format[1] - c'0' if format[1] in b"369" and format[2] else 0
            format += 3 if unit else 2
            if (format - 1)[0] == c's':
                p = read_epoch(moment, p, end, unit, format[0])
            else:
                p = read_code(moment, (format - 1)[0], p, end)
            continue
        if format[0] == c' ':
            p = after_spaces(p, end)
        else:
            p = p + 1 if p < end and p[0] == <uint8_t>format[0] else NULL
        format += 1
    return p


cdef bint moment_value(const Moment* moment, Value* out) noexcept nogil:
    """Makes `out` an INSTANT. False if there is no such time in the years 1 to 9999."""
    cdef int hour = max(moment.hour, 0)
    cdef int64_t days, clock
    out.kind = INSTANT
    out.flags = 0
    if moment.is_epoch:
        out.micros = moment.epoch + moment.micros
        return FIRST_DAY * DAY_MICROS <= out.micros < END_DAY * DAY_MICROS
    if not is_real_day(moment.year, moment.month, moment.day):
        return False
    days = day_number(moment.year, moment.month, moment.day)
    if moment.day_of_year >= 0:
        days = day_number(moment.year, 1, moment.day_of_year)
        if moment.day_of_year == 0 or days > day_number(moment.year, 12, 31):
            return False
    if moment.half >= 0:
        if hour > 12:
            return False
        hour = hour % 12 + moment.half
    # Like the server, this takes a leap second and 24:00:00, but nothing past midnight.
    clock = <int64_t>(hour * 3600 + moment.minute * 60 + moment.second) * SECOND_MICROS + moment.micros
    out.micros = days * DAY_MICROS + clock - <int64_t>moment.offset * SECOND_MICROS
    if not moment.zoned:
        out.flags = NAIVE | DAY if moment.hour < 0 else NAIVE
    if unlikely(clock == DAY_MICROS):
        out.flags |= LATE
    return moment.minute < 60 and moment.second <= 60 and clock <= DAY_MICROS


cpdef check_time_format(str format):
    """Raises UsageError for a code that read_moment does not know."""
    for code in re.findall(r"%(?:[369]s|.|$)", format, re.DOTALL):
        if not re.fullmatch(r"%(?:[369]s|[YymdejHkIlMSfbBhaApPzZntTRFDs%])", code):
            raise UsageError(f"the time format {format!r} has {code!r}; expected codes like %Y %m %d %H %M %S %f %z %s")
