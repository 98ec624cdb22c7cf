# What the cells of an access log mean: the compiled form of formats.layout.Meaning.

cdef enum CellRole:
    ROLE_TEXT
    ROLE_TIME
    ROLE_SIZE
    ROLE_END_TIME
    ROLE_CLIENT
    ROLE_CLIENT_AND_PORT
    ROLE_HOST_AND_PORT
    ROLE_REQUEST
    ROLE_PROXY_REQUEST
    ROLE_URI
    ROLE_URL
    ROLE_QUERY
    ROLE_DURATION
    ROLE_DURATION_PART

cdef tuple CELL_ROLES = (
    "text", "time", "size", "end_time", "client", "client_and_port", "host_and_port", "request", "proxy_request",
    "uri", "url", "query", "duration", "duration_part",
)


cdef struct CellMeaning:
    CellRole role
    int power            # of ten, from the cell's unit to milliseconds
    int whole_power      # the same for a whole number of at least `whole_from`
    uint64_t whole_from
    const char* formats  # of a time: alternatives, each ended by NUL; with none, the usual spellings
    int format_count


@cython.final
cdef class FieldMap:
    """The meanings of a record's cells, in order. It never changes, so parsers share it."""

    cdef CellMeaning* meanings
    cdef int count
    cdef int* time_cells
    cdef int time_count
    cdef Moment given  # the parts of the time that a header gave
    cdef list names
    cdef list formats

    def __init__(self, meanings, given_time=("", "")):
        self.count = len(meanings)
        self.meanings = <CellMeaning*>allocate(self.count, sizeof(CellMeaning))
        self.time_cells = <int*>allocate(self.count, sizeof(int))
        self.names = [meaning.name for meaning in meanings]
        self.formats = ["\0".join(meaning.formats).encode() for meaning in meanings]
        for i, meaning in enumerate(meanings):
            unit = meaning.unit
            self.meanings[i] = CellMeaning(
                <CellRole><int>CELL_ROLES.index(meaning.role), unit.power, unit.whole_power, unit.whole_from,
                <bytes>self.formats[i], len(meaning.formats),
            )
            if meaning.role == "time":
                self.time_cells[self.time_count] = i
                self.time_count += 1
        cdef bytes format = given_time[0].encode(), text = given_time[1].encode()
        moment_clear(&self.given)
        read_moment(&self.given, format, text, <const uint8_t*>text + len(text))

    def __dealloc__(self):
        free(self.meanings)
        free(self.time_cells)

    cdef inline int read_timestamp(self, const Value* cells, Value* out) noexcept nogil:
        """Puts the time together from its cells. Returns the cell that cannot be read, else -1."""
        cdef Moment moment
        cdef int i, cell = self.time_cells[0]
        if self.time_count == 1:
            return -1 if whole_time(&self.meanings[cell], &self.given, &cells[cell], out) else cell
        moment = self.given
        for i in range(self.time_count):
            cell = self.time_cells[i]
            if not add_time_part(&self.meanings[cell], &moment, &cells[cell]):
                return cell
        out[0] = cells[cell]
        return -1 if moment_value(&moment, out) else self.time_cells[0]


cdef inline bint is_plain_time_part(const char* format, Moment* moment, const Value* cell) noexcept nogil:
    """Reads W3C's `%F` or `%T` without interpreting the format."""
    cdef const uint8_t* p = cell.data
    cdef int century = 0
    if format[0] != c"%" or format[1] == 0 or format[2] != 0:
        return False
    if format[1] == c"T":
        return cell.size == 8 and read_plain_clock(moment, p)
    if format[1] != c"F" or cell.size != 10 or read_digits(p, p + 2, 2, 2, &century) == NULL:
        return False
    if not read_six_digits(load_word(p + 2), 0x30302D30302D3030ULL, &moment.year, &moment.month, &moment.day):
        return False
    moment.year += 100 * century
    return True


cdef bint add_time_part(const CellMeaning* meaning, Moment* moment, const Value* cell) noexcept nogil:
    cdef const char* format = meaning.formats
    cdef Moment before
    cdef int _
    if cell.kind == ABSENT:
        return False
    if is_plain_time_part(format, moment, cell):
        return True
    before = moment[0]
    for _ in range(meaning.format_count):
        if read_moment(moment, format, cell.data, cell.data + cell.size) == cell.data + cell.size:
            return True
        moment[0] = before
        while format[0]:
            format += 1
        format += 1
    return False


cdef inline bint whole_time(
    const CellMeaning* meaning, const Moment* given, const Value* cell, Value* out
) noexcept nogil:
    cdef Moment moment
    out[0] = cell[0]
    if cell.kind == ABSENT:
        return False
    if meaning.format_count == 0:
        return read_time(cell.data, cell.size, out) == 0
    moment = given[0]
    return add_time_part(meaning, &moment, cell) and moment_value(&moment, out)
