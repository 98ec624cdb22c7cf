# Dates and timestamps: the spellings that need no --time-format, and storing an instant in a column.

cdef enum:
    # An epoch's unit is inferred only where no other unit could be meant. In seconds:
    INFERRED_EPOCH_FIRST = 978307200  # 2001-01-01
    INFERRED_EPOCH_DAYS = 36524  # to the end of 2100


cdef inline bint read_six_digits(uint64_t word, uint64_t pattern, int* first, int* second, int* third) noexcept nogil:
    """Reads eight bytes like 10:20:30, where `pattern` is 00:00:00."""
    word ^= pattern  # digits become 0 to 9, and the two separators 0
    if (word | (word + 0x76767F76767F7676ULL)) & 0x8080808080808080ULL:
        return False
    word = word * 10 + (word >> 8)
    first[0] = word & 0xFF
    second[0] = word >> 24 & 0xFF
    third[0] = word >> 48 & 0xFF
    return True


cdef inline bint quick_seconds(int year, int month, int day, const uint8_t* clock, int64_t* seconds) noexcept nogil:
    """Leaves leap seconds and 24:00:00 to moment_value."""
    cdef int hour = 0, minute = 0, second = 0
    if not read_six_digits(load_word(clock), 0x30303A30303A3030ULL, &hour, &minute, &second):
        return False
    seconds[0] = day_number(year, month, day) * DAY_SECONDS + hour * 3600 + minute * 60 + second
    return hour < 24 and minute < 60 and second < 60 and is_real_day(year, month, day)


cdef inline bint quick_iso(const uint8_t* p, const uint8_t* end, Value* out) noexcept nogil:
    """2024-03-05T10:00:00, with any fraction and offset."""
    cdef int year = 0, month = 0, day = 0, micros = 0
    cdef int64_t seconds = 0
    cdef Moment zone
    if end - p < 19 or not (p[10] in b"T " and is_digit(p[0]) and is_digit(p[1])):
        return False
    if not read_six_digits(load_word(p + 2), 0x30302D30302D3030ULL, &year, &month, &day):
        return False
    if not quick_seconds((p[0] - c'0') * 1000 + (p[1] - c'0') * 100 + year, month, day, p + 11, &seconds):
        return False
    p += 19
    if p < end and p[0] == c'.':
        p = read_fraction(p + 1, end, &micros)
        if p == NULL or micros == SECOND_MICROS:  # rounded up, perhaps to midnight
            return False
    if p < end and (p[0] != c'Z' or p + 1 != end):
        if p[0] not in b"+-" or read_offset(&zone, p, end) != end:
            return False
        seconds -= zone.offset
    out.kind, out.flags, out.micros = INSTANT, NAIVE if p == end else 0, seconds * SECOND_MICROS + micros
    return True


cdef inline bint quick_apache(const uint8_t* p, const uint8_t* end, Value* out) noexcept nogil:
    """05/Mar/2024:10:00:00 +0000"""
    cdef const char* months = b"JanFebMarAprMayJunJulAugSepOctNovDec"
    cdef int year = 0, month = 1, day = 0, offset = 0
    cdef int64_t seconds = 0
    if end - p != 26 or p[2] != c'/' or p[6] != c'/' or p[11] != c':' or p[20] != c' ' or p[21] not in b"+-":
        return False
    while month <= 12 and memcmp(p + 3, months + 3 * (month - 1), 3):
        month += 1
    if not (read_digits(p, p + 2, 2, 2, &day) and read_digits(p + 7, p + 11, 4, 4, &year)):
        return False
    if not read_digits(p + 22, end, 4, 4, &offset) or offset >= 1600 or offset % 100 >= 60:
        return False
    if not quick_seconds(year, month, day, p + 12, &seconds):
        return False
    seconds -= (offset // 100 * 3600 + offset % 100 * 60) * (-1 if p[21] == c'-' else 1)
    out.kind, out.flags, out.micros = INSTANT, 0, seconds * SECOND_MICROS
    return True


cdef inline bint quick_epoch(const uint8_t* p, const uint8_t* end, Value* out) noexcept nogil:
    """1709632800 or 1709632800.125, in the years whose unit is inferred."""
    cdef uint64_t seconds = 0, fraction = 0
    if not 10 <= end - p <= 17 or not c'1' <= p[0] <= c'3' or not is_digit(p[1]) or not few_digits(p + 2, 8, &seconds):
        return False
    if end - p > 10 and (end - p == 11 or p[10] != c'.' or add_digits(p + 11, end, &fraction) != end):
        return False
    seconds += ((p[0] - c'0') * 10 + (p[1] - c'0')) * 100000000ULL
    out.kind, out.flags = INSTANT, 0
    out.micros = seconds * SECOND_MICROS + fraction * <uint64_t>TENS[17 - (end - p)]
    return True


cdef const uint8_t* read_clock(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """10:00, 10:00:00.5, 100000 or 10:00 PM."""
    cdef const uint8_t* stop
    cdef Py_ssize_t digits = after_digits(p, end) - p
    cdef bint has_seconds = digits == 6
    if digits in (4, 6):
        p = read_moment(moment, b"%H%M%S" if has_seconds else b"%H%M", p, end)
    else:
        p = read_moment(moment, b"%H:%M", p, end)
        has_seconds = p != NULL and p < end and p[0] == c':'
        if has_seconds:
            p = read_code(moment, c'S', p + 1, end)
    if p and has_seconds and p < end and p[0] in b".,":
        p = read_fraction(p + 1, end, &moment.micros)
    if p == NULL:
        return NULL
    stop = read_half(moment, p + match_any(p, end, BLANKS), end)
    return stop if stop else p


cdef const uint8_t* read_zones(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """An optional zone. After an offset, Go and JavaScript add its name, which says nothing more."""
    cdef const uint8_t* start = after_spaces(p, end)
    cdef const uint8_t* stop = read_zone(moment, start, end)
    if stop == NULL:
        return p
    start = after_spaces(stop, end)
    if start < end and is_digit((stop - 1)[0]):
        if start[0] == c'(' and (end - 1)[0] == c')':
            return end
        if start > stop and end - start >= 3 and after_letters(start, end) == end:  # never an era, or AM or PM
            return end
    return stop


cdef bint read_after_date(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Whether all that follows a date is nothing, or a time of day."""
    if p == end:
        return True
    if p[0] not in b"Tt:,_- ":
        return False
    if p[0] == c'-' and after_digits(p + 1, end) - p != 7:  # 20240305-100000, but not the offset in 2024-03-05-08:00
        return False
    p = read_clock(moment, after_spaces(p + 1, end), end)
    return p != NULL and read_zones(moment, p, end) == end


cdef const char** USUAL_DATES = [
    b"%Y-%m-%d", b"%Y/%m/%d", b"%Y.%m.%d", b"%d/%b/%Y", b"%d-%b-%Y", b"%d %b %Y", b"%d %b, %Y", b"%b %d, %Y",
    b"%b %d %Y", b"%b-%d-%Y", b"%Y-%b-%d",
]
cdef const char** DAY_FIRST_DATES = [b"%d/%m/%Y", b"%d.%m.%Y", b"%d-%m-%Y"]


cdef bint read_dated(Moment* moment, const char* date_format, const uint8_t* p, const uint8_t* end) noexcept nogil:
    moment_clear(moment)
    p = read_moment(moment, date_format, p, end)
    return p != NULL and read_after_date(moment, p, end)


cdef bint read_ctime(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Mar 5 10:00:00 2024, with a zone before or after the year."""
    moment_clear(moment)
    p = read_moment(moment, b"%b %d ", p, end)
    p = read_clock(moment, p, end) if p else NULL
    p = read_zones(moment, p, end) if p else NULL
    p = read_moment(moment, b" %Y", p, end) if p else NULL
    return p != NULL and (p == end or (not moment.zoned and read_zones(moment, p, end) == end))


cdef int read_spelled(Moment* moment, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* stop = read_code(moment, c'a', p, end)
    cdef int i
    if stop:
        p = after_spaces(stop + (stop < end and stop[0] == c','), end)
    if after_digits(p, end) - p == 8:
        return 0 if read_dated(moment, b"%Y%m%d", p, end) else FAULT_TIME
    for i in range(11):
        if read_dated(moment, USUAL_DATES[i], p, end):
            return 0
    for i in range(3):
        if read_dated(moment, DAY_FIRST_DATES[i], p, end):
            if moment.month > 12:
                moment.day, moment.month = moment.month, moment.day
            return FAULT_AMBIGUOUS_DATE if 0 < moment.day <= 12 and 0 < moment.month != moment.day else 0
    return 0 if read_ctime(moment, p, end) else FAULT_TIME


cdef int read_numbered(Moment* moment, const Decimal* number, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """An epoch; or 20240305 or 20240305100000, whose lengths no inferred epoch has."""
    cdef int unit
    if end - p == number.whole_size and end - p in (8, 14):
        read_moment(moment, b"%Y%m%d" if end - p == 8 else b"%Y%m%d%H%M%S", p, end)
        return 0 if 1900 <= moment.year <= 2100 else FAULT_EPOCH_UNIT
    unit = min(max(number.top - 9, 0), 9) // 3 * 3
    set_epoch(moment, number, unit)
    if 0 <= moment.epoch - <int64_t>INFERRED_EPOCH_FIRST * SECOND_MICROS < INFERRED_EPOCH_DAYS * DAY_MICROS:
        return 0
    return FAULT_EPOCH_UNIT


cdef int read_time(const uint8_t* data, Py_ssize_t size, Value* out) noexcept nogil:
    """Makes an INSTANT of any usual spelling, or returns a fault code."""
    cdef const uint8_t* end = data + size
    cdef Moment moment
    cdef Decimal number
    cdef int fault
    if size > 2 and data[0] == c'[' and (end - 1)[0] == c']':
        data += 1
        end -= 1
    if quick_iso(data, end, out) or quick_apache(data, end, out) or quick_epoch(data, end, out):
        return 0
    moment_clear(&moment)
    if size and read_decimal(&number, data, end, c'.') == end:
        fault = read_numbered(&moment, &number, data, end)
    else:
        fault = read_spelled(&moment, data, end)
    return fault or (0 if moment_value(&moment, out) else FAULT_NO_SUCH_TIME)


cdef int read_described(const Column* column, const uint8_t* p, const uint8_t* end, Value* out) noexcept nogil:
    """One format serves all columns and constants, so what is not in its shape may still be a usual spelling."""
    cdef Moment moment
    moment_clear(&moment)
    if read_moment(&moment, column.time_format, p, end) == end or read_dated(&moment, column.date_format, p, end):
        return 0 if moment_value(&moment, out) else FAULT_NO_SUCH_TIME
    return FAULT_TIME_FORMAT if read_time(p, end - p, out) else 0


cdef int setup_times(Column* column, ColumnObjects keep, spelling) except -1:
    column.zone = find_zone(spelling.timezone)
    column.day_zone = find_zone(spelling.zone or spelling.timezone)
    format = spelling.time_format
    if format:
        check_time_format(format)
        if not re.search(r"%(?:[YyFD]|[369]?s)", format):
            raise UsageError(f"--time-format {format!r} has no year; expected %Y, %y or an epoch code like %s")
        date = re.fullmatch(r"(.*%[YymdejbBhFD])[ T:,]+%[HkIlTR][^YymdejbBhFD]*", format)
        keep.time_format = format.encode()
        keep.date_format = (date[1] if date else format).encode()
        column.time_format = keep.time_format
        column.date_format = keep.date_format
    return 0


cdef inline bint quick_timestamp(Column* column, const Value* value) noexcept nogil:
    cdef Value instant
    if column.time_format or column.length >= 0 or not quick_iso(value.data, value.data + value.size, &instant):
        return False
    (<int64_t*>column.slots.data)[column.rows] = instant.micros
    return column.zone == NULL or not instant.flags & NAIVE


cdef int64_t round_timestamp(int64_t micros, int digits) noexcept nogil:
    """The server rounds halves away from its own epoch."""
    cdef int64_t step = <int64_t>TENS[6 - digits], epoch = SERVER_EPOCH_DAY * DAY_MICROS
    micros -= epoch
    return (micros + (step // 2 if micros >= 0 else -(step // 2))) // step * step + epoch


cdef int store_instant(Column* column, int64_t micros, int flags) noexcept nogil:
    cdef Zone* shown = column.day_zone if column.form == AS_DATE else column.zone
    cdef bint keeps_clock = column.form != AS_TIMESTAMPTZ and flags & NAIVE and (flags & DAY or shown == column.zone)
    if column.form == AS_DATE and flags & LATE:
        micros -= 1
    if not keeps_clock:
        if flags & NAIVE and column.zone and not from_clock(column.zone, &micros):
            return no_memory(column)
        if column.form != AS_TIMESTAMPTZ and not to_clock(shown, &micros):
            return no_memory(column)
    if column.form == AS_DATE:
        (<int32_t*>column.slots.data)[column.rows] = <int32_t>floor_divide(micros, DAY_MICROS)
    else:
        (<int64_t*>column.slots.data)[column.rows] = (
            micros if column.length < 0 else round_timestamp(micros, column.length)
        )
    return 0


cdef int store_time(Column* column, const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef Value instant
    cdef Decimal number
    cdef int fault
    if column.time_format:
        fault = read_described(column, p, end, &instant)
    elif column.guessed and read_decimal(&number, p, end, c'.') == end:
        fault = FAULT_GUESS
    else:
        fault = read_time(p, end - p, &instant)
    return fault or store_instant(column, instant.micros, instant.flags)
