# The tokenizer of every access log that is neither JSON nor CSV: finds the lines, has a LineMatcher cut them,
# undoes their escapes and fills the standard fields.

cdef const char* LINE_UNCLOSED = "the line is cut off inside a quoted value"
cdef const char* LINE_CUT_OFF = "the last line is cut off: it has no line end, and fewer fields than the format"


cdef inline const uint8_t* skip_line_padding(const uint8_t* p, const uint8_t* end) noexcept nogil:
    """The NULs that truncating a log in place leaves, and the byte order mark of a file, also of an appended one."""
    while p < end and (p[0] == 0 or end - p >= 3 and p[0] == 0xEF and p[1] == 0xBB and p[2] == 0xBF):
        p += 3 if p[0] else 1
    return p


@cython.final
cdef class LineParser(RecordParser):
    """`directives`, for the W3C format, is told each line that starts with `#`, and chooses the matchers."""

    cdef LineMatcher matcher, second_matcher
    cdef LogFields fields, second_fields
    cdef object directives
    cdef bint directed  # a directive has come since the last record
    cdef set matchers   # all that this block used: faults point into them
    cdef int fewest     # fields in a line so far; 0 before the first
    cdef uint8_t newline, escape
    cdef Scanner oddities
    cdef LineState line

    def __init__(self, plan, LineMatcher matcher=None, directives=None, bytes newline=b"\n"):
        RecordParser.__init__(self, plan)
        self.newline = newline[0]
        self.directives = directives
        self.directed = directives is not None
        self.matchers = set()
        if matcher is not None:
            self.adopt(matcher, None)

    def __dealloc__(self):
        free(self.line.cells)

    cdef adopt(self, LineMatcher matcher, LineMatcher second):
        cdef dict declared = {}
        self.matcher, self.second_matcher = matcher, second
        self.matchers.add(matcher)
        self.fewest = 0
        self.forget_slots()
        self.fields = LogFields(self, matcher.map, declared)
        self.second_fields = None if second is None else LogFields(self, second.map, declared)
        free(self.line.cells)
        self.line.cells = NULL
        self.line.cells = <Value*>allocate(max(matcher.count, 0 if second is None else second.count), sizeof(Value))
        self.escape = LINE_ESCAPE_BYTES[matcher.escapes]

    cdef int read_directive(self, const uint8_t* start, const uint8_t* end) except -1 with gil:
        if end - start > MAX_RECORD:
            refuse_long_record()
        self.directed |= self.directives.read(start[:end - start])
        return 0

    cdef int follow_directives(self) except -1 with gil:
        matcher, second = self.directives.matchers()
        if matcher is not self.matcher:
            self.adopt(matcher, second)
            self.start_scanners()
        self.set_context(self.directives.context())
        self.directed = False
        return 0

    cdef void start_scanners(self) noexcept nogil:
        scanner_start(&self.oddities, byte_set(self.newline, self.escape, 0, 0, OR_UNCLEAN), self.tree.end)
        if self.matcher is not None:
            self.matcher.start_block(&self.line, self.tree.end, self.newline)

    cdef Py_ssize_t tokenize(self, const uint8_t* data, Py_ssize_t size, bint final) except -1 nogil:
        cdef const uint8_t* end = data + size
        cdef const uint8_t* start = data
        cdef const uint8_t* text
        cdef const uint8_t* oddity
        cdef const uint8_t* stop
        with gil:
            self.matchers = {self.matcher}
        self.start_scanners()
        while start < end:
            text = skip_line_padding(start, end)
            stop = oddity = scan(&self.oddities, text)
            if stop < end and stop[0] != self.newline:
                stop = first_of(stop, end, self.newline)
            if stop == end and not final:
                return text - data
            self.add_line(text, stop, oddity < stop, stop == end)
            start = stop + (stop < end)
        return size

    cdef inline int add_line(self, const uint8_t* start, const uint8_t* end, bint odd, bint is_open) except -1 nogil:
        """A line is `odd` if it has escapes, or bytes that are not plain ASCII."""
        cdef LineState* line = &self.line
        cdef Value time
        while end > start and ((end - 1)[0] == c"\r" or (end - 1)[0] == 0):
            end -= 1
        if start == end or unlikely(start[0] <= c"#") and not self.is_record(start, end):
            return 0
        if unlikely(self.directed):
            self.follow_directives()
            odd = True  # it was looked at before its escapes were known
        if unlikely(end - start > MAX_RECORD):
            refuse_long_record()
        line.end = end
        line.flags = PADDED if end < self.tree.padded_end else 0
        if not odd or <Py_ssize_t>plain_prefix(start, end - start) == end - start:
            line.flags |= CLEAN
        self.open_tail = is_open
        if unlikely(not self.matcher.match(line, start, &time)):
            return self.add_mismatch(start, end, is_open)
        if unlikely(is_open) and self.is_cut_off():
            return self.add_malformed_at(start, end, LINE_CUT_OFF, end)
        if unlikely(line.count < self.fewest or self.fewest == 0):
            self.fewest = line.count
        self.clear_slots()
        if odd or self.matcher.traits & STEP_PLUS_IS_SPACE:
            self.decode_cells(self.matcher.steps, self.matcher.escapes)
        self.fields.fill(self, line.cells, line.count, &time)
        return self.add_record(start, end)

    cdef bint is_cut_off(self) noexcept nogil:
        """Versions and settings add fields to a format, so the lines before also tell how many a whole one has."""
        cdef int count = self.line.count - (self.line.cells[self.line.count - 1].data == self.line.end)
        return count < max(self.matcher.complete, self.fewest)

    cdef int is_record(self, const uint8_t* start, const uint8_t* end) except -1 nogil:
        if start[0] != c"#":
            return skip_gaps(start, end) < end
        if self.directives is None:
            return self.matcher.lead.literal[0] == c"#"
        self.read_directive(start, end)
        return False

    cdef int add_mismatch(self, const uint8_t* start, const uint8_t* end, bint is_open) except -1 nogil:
        cdef LineState* line = &self.line
        cdef const char* reason = self.matcher.steps[line.failed_step].reason
        cdef const uint8_t* failed_at = line.failed_at
        cdef Value time
        if line.unclosed:
            reason = LINE_UNCLOSED
        elif self.second_matcher is not None and not is_open and self.second_matcher.match(line, start, &time):
            self.clear_slots()
            self.decode_cells(self.second_matcher.steps, self.second_matcher.escapes)
            self.second_fields.fill(self, line.cells, line.count, &time)
            return self.add_record(start, end)
        return self.add_malformed_at(start, end, reason, failed_at)

    cdef int decode_cells(self, const LineStep* steps, LineEscapes escapes) except -1 nogil:
        cdef const uint8_t* end = self.line.end
        cdef const uint8_t* escape = end
        cdef Value* cell
        cdef uint8_t* out
        cdef int i
        if self.escape:
            escape = first_of(self.line.cells[0].data, end, self.escape)
        for i in range(self.line.count):
            cell = &self.line.cells[i]
            if cell.kind == ABSENT:
                continue
            if steps[i].traits & STEP_PLUS_IS_SPACE and not cell.micros:
                out = self.scratch(cell.size)
                decode_pluses(out, cell.data, cell.size)
                cell.data = out
                cell.flags |= PADDED
                continue
            if escape < cell.data:
                escape = first_of(cell.data, end, self.escape)
            if escape < cell.data + cell.size and (escapes != ESCAPES_DOUBLED or cell.micros):
                self.decode_cell(cell, escapes, steps[i].traits)
        return 0

    cdef inline int decode_cell(self, Value* cell, LineEscapes escapes, int traits) except -1 nogil:
        cdef uint8_t* out = self.scratch(cell.size)
        cdef const uint8_t* end = cell.data + cell.size
        cdef const uint8_t* once
        cdef Py_ssize_t size = -1
        if escapes == ESCAPES_PERCENT:
            size = decode_percents(out, cell.data, end)
            if traits & STEP_ENCODED_TWICE and has_encoded_space(out, out + size):
                once, out = out, self.scratch(size)
                size = decode_percents(out, once, once + size)
        elif escapes == ESCAPES_DOUBLED:
            size = decode_doubled_quotes(out, cell.data, end)
        elif escapes == ESCAPES_JSON:
            size = json_unescape(out, cell.data, cell.size)
        if size < 0:
            size = decode_backslashes(out, cell.data, end)
        cell[0] = Value(out, size, STRING, PADDED, 0)
        return 0
