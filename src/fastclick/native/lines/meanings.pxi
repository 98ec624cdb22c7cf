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
    cdef bint iso_in_two  # the time is in two cells, `%F` and `%T`, and in UTC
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
        parts = [meaning.formats[:1] for meaning in meanings if meaning.role == "time"]
        self.iso_in_two = parts == [("%F",), ("%T",)] and self.given.zoned and self.given.offset == 0

    def __dealloc__(self):
        free(self.meanings)
        free(self.time_cells)

    cdef inline int read_timestamp(self, const Value* cells, Value* out) noexcept nogil:
        """Puts the time together from its cells. Returns the cell that cannot be read, else -1."""
        cdef Moment moment
        cdef int i, cell = self.time_cells[0]
        if self.time_count == 1:
            return -1 if whole_time(&self.meanings[cell], &self.given, &cells[cell], out) else cell
        if self.iso_in_two and join_iso(&cells[cell], &cells[self.time_cells[1]], out):
            return -1
        moment = self.given
        for i in range(self.time_count):
            cell = self.time_cells[i]
            if not add_time_part(&self.meanings[cell], &moment, &cells[cell]):
                return cell
        out[0] = cells[cell]
        return -1 if moment_value(&moment, out) else self.time_cells[0]


cdef inline bint join_iso(const Value* date, const Value* clock, Value* out) noexcept nogil:
    cdef uint8_t text[20]
    if date.size != 10 or clock.size != 8:
        return False
    memcpy(text, date.data, 10)
    memcpy(text + 11, clock.data, 8)
    text[10], text[19] = c"T", c"Z"
    out[0] = date[0]
    return quick_iso(text, text + 20, out)


cdef bint add_time_part(const CellMeaning* meaning, Moment* moment, const Value* cell) noexcept nogil:
    cdef const char* format = meaning.formats
    cdef Moment before = moment[0]
    cdef int _
    if cell.kind == ABSENT:
        return False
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
