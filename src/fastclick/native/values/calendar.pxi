# The calendar and time zones.
#
# A zone's offsets come from zoneinfo, a page of about a year at a time, when a value first needs that page.
# So any year is right, setting up costs nothing, and a typical load takes the GIL for it once.

from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport INT32_MAX, INT64_MAX

import datetime
import re

from fastclick.errors import UsageError

cdef extern from *:
    """
    #define load_page(slot) __atomic_load_n(slot, __ATOMIC_ACQUIRE)
    #define publish_page(slot, page) __atomic_store_n(slot, page, __ATOMIC_RELEASE)
    """
    const int64_t* load_page(const int64_t** slot) noexcept nogil
    void publish_page(const int64_t** slot, const int64_t* page) noexcept nogil

cdef enum:
    DAY_SECONDS = 86400
    SECOND_MICROS = 1000000
    FIRST_DAY = -719162  # 0001-01-01, in days since 1970
    END_DAY = 2932897  # 10000-01-01
    SERVER_EPOCH_DAY = 10957  # 2000-01-01, from which PostgreSQL counts
    ZONE_PAGE_BITS = 25
    ZONE_PAGES = 9404  # up to END_DAY
    INSTANT_TEXT = 48  # room for write_instant

cdef int64_t DAY_MICROS = 86400000000


cdef inline int64_t floor_divide(int64_t number, int64_t divisor) noexcept nogil:
    return number // divisor - (number % divisor < 0)


cdef inline int days_in_month(int year, int month) noexcept nogil:
    if month == 2:
        return 28 + (year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    return 30 + ((month + (month >> 3)) & 1)


cdef inline bint is_real_day(int year, int month, int day) noexcept nogil:
    return year >= 1 and 1 <= month <= 12 and day >= 1 and (day <= 28 or day <= days_in_month(year, month))


cdef inline int64_t day_number(uint32_t year, uint32_t month, uint32_t day) noexcept nogil:
    """Days since 1970. Counting years from March puts the leap day last."""
    cdef uint32_t early = month <= 2
    year -= early
    month = month + 12 * early - 3
    return <int64_t>(year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day) - 719469


cdef inline uint8_t* write_padded(uint8_t* out, uint32_t number, int digits, uint8_t following) noexcept nogil:
    cdef int i
    for i in range(digits - 1, -1, -1):
        out[i] = c'0' + number % 10
        number //= 10
    out[digits] = following
    return out + digits + 1


cdef int write_clock(uint8_t* out, int64_t micros) noexcept nogil:
    cdef int seconds = micros // SECOND_MICROS, fraction = micros % SECOND_MICROS
    cdef uint8_t* p = write_padded(write_padded(out, seconds // 3600, 2, c':'), seconds // 60 % 60, 2, c':')
    cdef int size = write_padded(write_padded(p, seconds % 60, 2, c'.'), fraction, 6, 0) - 1 - out
    while out[size - 1] == c'0':
        size -= 1
    return size - (fraction == 0)


cdef int write_instant(uint8_t* out, const Value* value) noexcept nogil:
    """ISO 8601, with as much as the value knows."""
    cdef int64_t days = floor_divide(value.micros, DAY_MICROS)
    cdef int year = max(1, 1969 + days * 400 // 146097 - 1), month = 12, size
    cdef uint8_t* p
    while day_number(year + 1, 1, 1) <= days:
        year += 1
    while month > 1 and day_number(year, month, 1) > days:
        month -= 1
    p = write_padded(out, year, 4 + (year > 9999) + (year > 99_999), c'-')
    size = write_padded(write_padded(p, month, 2, c'-'), days - day_number(year, month, 0), 2, c'T') - out
    if value.flags & DAY:
        return size - 1
    size += write_clock(out + size, value.micros - days * DAY_MICROS)
    out[size] = c'Z'
    return size + (not value.flags & NAIVE)


cdef struct Zone:
    PyObject* rules  # a tzinfo
    const int64_t* pages[ZONE_PAGES]  # each holds pairs: an offset, and the second at which it ends


cdef dict known_zones = {}  # name: address. Zones live as long as the process.


cdef object zone_rules(str name):
    import zoneinfo

    fixed = re.fullmatch(r"([+-])(0\d|1[0-5])(?::?([0-5]\d))?", name)
    if fixed:
        offset = datetime.timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return datetime.timezone(-offset if fixed[1] == "-" else offset)
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError(f"unknown time zone {name!r}; expected one like UTC, Europe/Paris or +02:00") from None


cdef Zone* find_zone(str name) except? NULL:
    """NULL stands for UTC."""
    cdef Zone* zone
    if name.upper() == "UTC":
        return NULL
    if name not in known_zones:
        rules = zone_rules(name)
        zone = <Zone*>calloc(1, sizeof(Zone))
        if zone == NULL:
            raise MemoryError
        Py_INCREF(rules)
        zone.rules = <PyObject*>rules
        known_zones[name] = <size_t>zone
    return <Zone*><size_t>known_zones[name]


cdef int64_t ask_offset(rules, int64_t second) except? -1:
    # Python's datetime ends where our range does, and needs room for the offset.
    second = min(max(second, <int64_t>(FIRST_DAY + 2) * DAY_SECONDS), <int64_t>(END_DAY - 2) * DAY_SECONDS)
    return int(datetime.datetime.fromtimestamp(second, rules).utcoffset().total_seconds())


cdef list zone_pages = []  # owns them


cdef const int64_t* fill_page(Zone* zone, int64_t index) noexcept with gil:
    """Looks at the offset once a day, and bisects where it changed."""
    cdef int64_t first = <int64_t>FIRST_DAY * DAY_SECONDS + (index << ZONE_PAGE_BITS), before, after, middle, day
    cdef const int64_t[::1] page
    from array import array

    rules = <object>zone.rules
    pairs = array("q", [ask_offset(rules, first)])
    for day in range(1, (1 << ZONE_PAGE_BITS) // DAY_SECONDS + 2):
        after = first + day * DAY_SECONDS
        before = after - DAY_SECONDS
        offset = pairs[len(pairs) - 1]
        if ask_offset(rules, after) != offset:
            while after - before > 1:
                middle = before + (after - before) // 2
                before, after = (middle, after) if ask_offset(rules, middle) == offset else (before, middle)
            pairs.extend((after, ask_offset(rules, after)))
    pairs.append(INT64_MAX)
    zone_pages.append(pairs)
    page = pairs
    publish_page(&zone.pages[index], &page[0])
    return &page[0]


cdef bint zone_offset(Zone* zone, int64_t second, int64_t* offset) noexcept nogil:
    """Seconds east of UTC at an instant. False when memory has run out."""
    cdef int64_t index = min(max(second - <int64_t>FIRST_DAY * DAY_SECONDS, 0) >> ZONE_PAGE_BITS, ZONE_PAGES - 1)
    cdef const int64_t* page = load_page(&zone.pages[index])
    if unlikely(page == NULL):
        page = fill_page(zone, index)
        if page == NULL:
            return False
    while second >= page[1]:
        page += 2
    offset[0] = page[0]
    return True


cdef inline bint to_clock(Zone* zone, int64_t* micros) noexcept nogil:
    cdef int64_t offset = 0
    if zone and not zone_offset(zone, floor_divide(micros[0], SECOND_MICROS), &offset):
        return False
    micros[0] += offset * SECOND_MICROS
    return True


cdef bint from_clock(Zone* zone, int64_t* micros) noexcept nogil:
    """As on the server, a repeated time takes the offset after the change, and a skipped time the one before."""
    cdef int64_t second = floor_divide(micros[0], SECOND_MICROS), before = 0, after = 0, actual = 0
    if not (zone_offset(zone, second - DAY_SECONDS, &before) and zone_offset(zone, second + DAY_SECONDS, &after)):
        return False
    if before != after and not zone_offset(zone, second - after, &actual):
        return False
    micros[0] -= (after if actual == after else before) * SECOND_MICROS
    return True
