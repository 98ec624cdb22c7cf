# The CSV tokenizer. A quote matters only at the start of a cell; CR, LF and CRLF all end a row.
#
# A quote that is never closed, or is closed in the middle of a cell, shows that the lines it seemed to join are not
# one row. So only the first of them is malformed, and reading goes on at the second.

cdef enum RowOutcome:
    ROW_WHOLE
    ROW_NEEDS_MORE
    ROW_UNCLOSED
    ROW_STRAY_QUOTE

cdef const char* CSV_UNCLOSED = "a quoted cell is never closed"
cdef const char* CSV_STRAY = "a quoted cell is not closed, or text follows its closing quote"


cdef struct CsvRow:
    const uint8_t* end  # without the terminator
    Py_ssize_t cells
    Py_ssize_t filled   # cells up to the last that is not empty


cdef inline bint is_row_end(uint8_t byte) noexcept nogil:
    return byte == c"\n" or byte == c"\r"


cdef inline const uint8_t* find_row_end(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and not is_row_end(p[0]):
        p += 1
    return p


@cython.final
cdef class CsvParser(RecordParser):
    """`header` is a formats.csv.Header. With a field map the file is an access log, and the map names its cells."""

    cdef uint8_t delimiter
    cdef bint padded
    cdef Py_ssize_t preamble      # bytes still to be skipped, to the end of the header
    cdef Py_ssize_t width, named  # cells of the header; the same without the unnamed ones at its end
    cdef bytes header, too_few, too_many
    cdef const uint8_t* header_text
    cdef Py_ssize_t header_size
    cdef const char* too_few_text
    cdef const char* too_many_text
    cdef LogFields fields
    cdef Node* own_cells          # for a field map; else cells go straight into their slots
    cdef Value* mapped
    cdef StopList stops
    cdef const uint16_t* cursor
    cdef bint final

    def __init__(self, plan, header, FieldMap map=None):
        RecordParser.__init__(self, plan)
        self.delimiter, self.padded, self.preamble = ord(header.delimiter), header.padded, header.end
        self.width, self.named = len(header.names), header.named
        self.header = header.text
        self.header_text, self.header_size = self.header, len(self.header) if self.width > 1 else -1
        self.too_few = f"the row has fewer cells than the {self.named} of the header".encode()
        self.too_many = f"the row has more cells than the {self.width} of the header".encode()
        self.too_few_text, self.too_many_text = self.too_few, self.too_many
        self.set_context(self.header + b"\n")
        if map is None:
            for i, name in enumerate(header.names):
                self.declare(name, i < self.named)
        else:
            self.fields = LogFields(self, map, {})
            self.own_cells = <Node*>allocate(self.width, sizeof(Node))
            self.mapped = <Value*>allocate(self.width, sizeof(Value))

    def __dealloc__(self):
        free(self.own_cells)
        free(self.mapped)

    cdef Py_ssize_t tokenize(self, const uint8_t* data, Py_ssize_t size, bint final) except -1 nogil:
        cdef const uint8_t* end = data + size
        cdef const uint8_t* p = data + min(self.preamble, size)
        cdef CsvRow row
        cdef RowOutcome outcome
        self.preamble -= p - data
        self.final = final
        self.stops.members, self.stops.end = byte_set(self.delimiter, c"\n", c"\r", c'"', OR_UNCLEAN), end
        self.cursor = stops_seek(&self.stops, p)
        while True:
            while p < end and (is_row_end(p[0]) or p[0] == 0):
                p += 1
            p = skip_line_padding(p, end)
            if p == end:
                return size
            outcome = self.cut_row(p, &row)
            if unlikely(outcome == ROW_NEEDS_MORE):
                end_record(&self.tree)
                return p - data
            if likely(outcome == ROW_WHOLE):
                self.add_whole(p, &row)
            else:
                row.end = self.end_of_broken(p, outcome)
                if row.end == end and not final:
                    end_record(&self.tree)
                    return p - data
                self.add_malformed(p, row.end, CSV_UNCLOSED if outcome == ROW_UNCLOSED else CSV_STRAY)
                self.open_tail = row.end == end
                self.cursor = stops_seek(&self.stops, row.end)
            p = row.end

    cdef inline RowOutcome cut_row(self, const uint8_t* start, CsvRow* row) noexcept nogil:
        cdef const uint8_t* end = self.tree.end
        cdef const uint8_t* padded_end = self.tree.padded_end
        cdef const uint8_t* p = start
        cdef const uint8_t* stop
        cdef Node* cells = self.own_cells if self.own_cells else self.tree.nodes + 1
        cdef Py_ssize_t count = 0, filled = 0, width = self.width
        cdef uint8_t delimiter = self.delimiter
        cdef bint padded = self.padded
        cdef const uint16_t* cursor = self.cursor
        cdef const uint16_t* last
        cdef const uint8_t* listed
        cdef RowOutcome outcome = ROW_WHOLE
        cdef Value surplus
        cdef Value* cell
        while True:
            if likely(self.stops.covered <= padded_end and not padded):
                listed, last = self.stops.start, cursor + min(self.stops.last - cursor, max(width - count, 0))
                # Most cells are bare ASCII and end at a delimiter, and need nothing else checked.
                while cursor < last and listed[cursor[0]] == delimiter:
                    stop = listed + cursor[0]
                    cell = &cells[count].value
                    cell.data, cell.size = p, stop - p
                    cell.kind, cell.flags = STRING * (stop != p), CLEAN | PADDED
                    count += 1
                    filled = count if stop != p else filled
                    cursor += 1
                    p = stop + 1
            cell = &cells[count].value if likely(count < width) else &surplus
            count += 1
            stop = next_stop(&self.stops, &cursor, p)
            if likely(stop < padded_end and (stop[0] == delimiter or is_row_end(stop[0])) and not padded):
                cell.data, cell.size = p, stop - p
                cell.kind, cell.flags = STRING * (stop != p), CLEAN | PADDED
            elif stop == p and stop < padded_end and stop[0] == c'"' and self.is_plainly_quoted(cursor):
                stop = self.stops.start + cursor[1]
                cursor += 2
                cell.data, cell.size = p + 1, stop - p - 2
                cell.kind, cell.flags = STRING, CLEAN | PADDED
            else:
                self.cursor = cursor
                if stop < end and stop[0] == c'"' and (stop == p or padded and skip_spaces(p, stop) == stop):
                    stop = self.cut_quoted(start, stop + 1, cell, count > width, &outcome)
                    if unlikely(stop == NULL):
                        return outcome
                else:
                    stop = self.cut_bare(p, stop, cell)
                cursor = self.cursor
            filled = count if cell.size else filled
            if stop == end or stop[0] != delimiter:
                break
            p = stop + 1
        self.cursor = cursor
        row.end, row.cells, row.filled = stop, count, filled
        while unlikely(count < width):
            cells[count].value.kind = ABSENT
            count += 1
        return ROW_NEEDS_MORE if stop == end and not self.final else ROW_WHOLE

    cdef inline bint is_plainly_quoted(self, const uint16_t* cursor) noexcept nogil:
        """Whether the next two stops are a closing quote and, right after it, a delimiter."""
        cdef const uint8_t* quote
        if self.stops.last - cursor < 2:
            return False
        quote = self.stops.start + cursor[0]
        return quote[0] == c'"' and quote[1] == self.delimiter and quote < self.tree.padded_end

    cdef const uint8_t* cut_bare(self, const uint8_t* start, const uint8_t* stop, Value* cell) noexcept nogil:
        """A cell that has quotes in it, or spaces around it, or is not plain ASCII, or lies at the end of the block."""
        cdef const uint8_t* last
        cdef int flags = CLEAN
        while stop < self.tree.end and stop[0] != self.delimiter and not is_row_end(stop[0]):
            flags = 0
            stop = next_stop(&self.stops, &self.cursor, stop + 1)
        last = stop
        if self.padded:
            start = skip_spaces(start, stop)
            while last > start and (last - 1)[0] == c" ":
                last -= 1
        set_text(&self.tree, cell, start, last, flags)
        cell.kind = STRING if last > start else ABSENT
        return stop

    cdef inline const uint8_t* cut_quoted(
        self, const uint8_t* row_start, const uint8_t* start, Value* cell, bint surplus, RowOutcome* outcome
    ) noexcept nogil:
        """Returns the end of the cell, or NULL and why."""
        cdef const uint8_t* end = self.tree.end
        cdef const uint8_t* p = start
        cdef const uint8_t* stop
        cdef int flags = CLEAN
        cdef const uint16_t* cursor = self.cursor
        cdef bint doubled = False
        while True:
            p = next_stop(&self.stops, &cursor, p)
            if p < end and p[0] != c'"':
                flags &= -(<int8_t>p[0] > 0)
            elif end - p < 2 or p[1] != c'"':
                break
            else:
                doubled = True
                p += 2
        if unlikely(p == end or p - row_start > MAX_RECORD):
            outcome[0] = ROW_UNCLOSED if self.final or p - row_start > MAX_RECORD else ROW_NEEDS_MORE
            return NULL
        if unlikely(p + 1 == end and not self.final):  # it may be the first of two
            outcome[0] = ROW_NEEDS_MORE
            return NULL
        stop = skip_spaces(p + 1, end) if self.delimiter != c" " else p + 1
        # A row that is too wide already must not run on over more lines, or each of them could be read many times.
        if unlikely(stop < end and stop[0] != self.delimiter and not is_row_end(stop[0])
                    or surplus and find_row_end(start, p) < p):
            outcome[0] = ROW_STRAY_QUOTE
            return NULL
        next_stop(&self.stops, &cursor, stop)
        self.cursor = cursor
        cell.kind = STRING
        set_text(&self.tree, cell, start, p, flags)
        if doubled:
            out = scratch_space(&self.tree, p - start)
            if out != NULL:
                cell[0] = Value(out, decode_doubled_quotes(out, start, p), STRING, flags | PADDED, 0)
        return stop

    cdef inline int add_whole(self, const uint8_t* start, const CsvRow* row) except -1 nogil:
        cdef Py_ssize_t i
        if unlikely(row.filled == 0 or start[0] <= c" " and self.is_blank_row(start, row.end)
                    or row.end - start == self.header_size and memcmp(start, self.header_text, self.header_size) == 0):
            end_record(&self.tree)
            return 0
        self.open_tail = row.end == self.tree.end
        if unlikely(row.cells < self.named):
            return self.add_malformed(start, row.end, self.too_few_text)
        if unlikely(row.filled > self.width):
            return self.add_malformed(start, row.end, self.too_many_text)
        if self.own_cells:
            for i in range(self.width):
                self.mapped[i] = self.own_cells[i].value
            self.clear_slots()
            self.fields.fill_named(self, self.mapped)
        else:
            for i in range(self.named, self.width):
                self.list_slot(1 + i, self.slot(1 + i).kind != ABSENT)
        return self.add_record(start, row.end)

    cdef bint is_blank_row(self, const uint8_t* p, const uint8_t* end) noexcept nogil:
        """Also the Ctrl-Z with which some Windows programs end a file."""
        while p < end and (is_gap(p[0]) or p[0] == self.delimiter or p[0] == 0x1A):
            p += 1
        return p == end

    cdef const uint8_t* end_of_broken(self, const uint8_t* start, RowOutcome outcome) noexcept nogil:
        """The end of its first line. But where the input ends inside a quoted cell and no later line could be a row,
        the file was cut off there, and may yet grow: then all that is left is one record."""
        cdef const uint8_t* end = self.tree.end
        cdef const uint8_t* first_end = find_row_end(start, end)
        cdef const uint8_t* p
        cdef Py_ssize_t cells = 1
        if outcome != ROW_UNCLOSED or end - start > MAX_RECORD:
            return first_end
        p = first_end
        while p < end:
            cells = 1 if is_row_end(p[0]) else cells + (p[0] == self.delimiter)
            if cells >= self.named and not is_row_end(p[0]):
                return first_end
            p += 1
        return end


cdef inline const uint8_t* skip_spaces(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and p[0] == c" ":
        p += 1
    return p
