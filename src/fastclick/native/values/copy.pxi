# Arrow columns as a binary COPY stream, or as an array parameter.

cdef enum:
    COPY_CHUNK = 256 << 10  # stays in the cache until it is sent; at 16 MiB, encoding took twice as long
    GATHER_AHEAD = 8  # rows


cdef int raise_wire_failure(int failure) except -1:
    if failure == WIRE_NO_MEMORY:
        raise MemoryError
    if failure:
        raise ValueError("a numeric or an address is not in the form that the column builders give it")
    return 0


@cython.final
cdef class CopyEncoder:
    """Iterates over the tuples of `rows` in that order, or else of all. The stream's header and trailer are not its.

    fills[i], unless it is None, is the binary value to send where column i is NULL.
    """

    cdef ArrowViews columns
    cdef Wire* wires
    cdef tuple fills
    cdef const int32_t[::1] chosen
    cdef const int32_t* rows
    cdef Py_ssize_t count, position
    cdef bint scattered

    def __cinit__(self, columns, types, rows=None, fills=None):
        cdef Py_ssize_t i
        self.columns = ArrowViews(columns)
        self.fills = (None,) * len(columns) if fills is None else tuple(fills)
        self.wires = <Wire*>calloc(2 * self.columns.count + 1, sizeof(Wire))
        if self.wires == NULL:
            raise MemoryError
        for i, (column, type, fill) in enumerate(zip(columns, types, self.fills, strict=True)):
            self.wires[i].element = &self.wires[self.columns.count + i]
            setup_wire(&self.wires[i], &self.columns.views[i], column.type, type)
            if fill is not None:
                self.wires[i].fill = fill
                self.wires[i].fill_size = len(fill)
        self.count = self.columns.rows
        if rows is not None:
            self.choose(rows)

    def __dealloc__(self):
        free(self.wires)

    cdef int choose(self, rows) except -1:
        cdef Py_ssize_t i, jumps = 0
        self.chosen = np.array(rows, np.int32)  # a copy, which nobody can change once it is checked
        self.count = self.chosen.shape[0]
        self.rows = &self.chosen[0]
        for i in range(self.count):
            if self.rows[i] < 0 or (self.columns.count and self.rows[i] >= self.columns.rows):
                raise IndexError(f"there is no row {self.rows[i]}")
            jumps += i and <uint32_t>(self.rows[i] - self.rows[i - 1]) > 4
        self.scattered = jumps > self.count // 4
        return 0

    cdef inline void fetch_ahead(self, Py_ssize_t position) noexcept nogil:
        """In two steps, since a text's place is known only once its slot has arrived."""
        cdef Py_ssize_t near = self.rows[position + GATHER_AHEAD], far = self.rows[position + 2 * GATHER_AHEAD], i
        cdef const ArrowView* view
        cdef const uint8_t* text
        cdef Py_ssize_t size
        for i in range(self.columns.count):
            view = &self.wires[i].view
            prefetch(view.slots + far * view.width)
            if view.heap:
                text, size = view.heap + cell_start(view, near), cell_size(view, near)
                prefetch(text)
                prefetch(text + size // 2)
                prefetch(text + size)

    cdef int fill_chunk(self, Buffer* chunk) noexcept nogil:
        cdef Py_ssize_t width = self.columns.count, position = self.position, row, i
        cdef const Wire* wires = self.wires
        cdef const ArrowView* view
        cdef const uint8_t* text
        cdef int failure
        if not obtain_buffer(chunk, COPY_CHUNK + 4096):
            return WIRE_NO_MEMORY
        while position < self.count and chunk.size < COPY_CHUNK:
            row = self.rows[position] if self.rows else position
            if self.scattered and position + 2 * GATHER_AHEAD < self.count:
                self.fetch_ahead(position)
            wire16(chunk.data + chunk.size, width)
            chunk.size += 2
            for i in range(width):
                view = &wires[i].view
                if not self.scattered:
                    text = view.heap + cell_start(view, row) if view.heap else NULL
                    fetch_onward(view.slots + row * view.width, text)
                failure = put_field(chunk, &wires[i], row)
                if unlikely(failure):
                    return failure
            position += 1
        self.position = position
        return 0

    def __iter__(self):
        return self

    def __next__(self):
        cdef OwnedBuffer chunk = OwnedBuffer.__new__(OwnedBuffer)
        cdef int failure
        if self.position == self.count:
            raise StopIteration
        with nogil:
            failure = self.fill_chunk(&chunk.buffer)
        raise_wire_failure(failure)
        return memoryview(chunk)


def encode_array(column, type, rows):
    """The binary form of a one-dimensional array of those rows."""
    cdef CopyEncoder encoder = CopyEncoder([column], [type], rows)
    cdef OwnedBuffer array = OwnedBuffer.__new__(OwnedBuffer)
    cdef int failure
    if not type.oid or type.kind == "array":
        raise TypeError(f"an array of {type.sql} cannot be sent")
    with nogil:
        failure = put_array(&array.buffer, encoder.wires, encoder.rows, 0, encoder.count)
    raise_wire_failure(failure)
    return array.buffer.data[:array.buffer.size]
