# Access logs in JSON: the JSON tokenizer finds the cells, and a field map gives them their meaning.

@cython.final
cdef class JsonLogParser(JsonParser):
    """`sources` holds the paths of each cell of `map`, as alternatives.

    `marker` tells access records from the others in a mixed stream: it is a path that they all have, the path of a
    record's kind, and the text with which their kind starts. The kind decides where a record has one.
    """

    cdef LogFields fields
    cdef Value* cells
    cdef int count
    cdef bint marked
    cdef bytes prefix
    cdef const uint8_t* prefix_text
    cdef Py_ssize_t prefix_size

    def __init__(self, plan, FieldMap map, sources, marker=None, bint prefixed=False):
        JsonParser.__init__(self, plan, prefixed=prefixed)
        self.fields = LogFields(self, map, {})
        self.count = map.count
        self.cells = <Value*>allocate(map.count, sizeof(Value))
        # Handles count from 0, so cell i has handle i, and the marker's two come next.
        for i, paths in enumerate(sources):
            self.locate(paths)
            if self.fields.own[i] == UNDECLARED:
                self.fields.declare_own(self, i)
        if marker:
            self.locate((marker[0],))
            self.locate((marker[1],))
            self.marked, self.prefix = True, marker[2].encode()
            self.prefix_text, self.prefix_size = self.prefix, len(self.prefix)

    def __dealloc__(self):
        free(self.cells)

    cdef int derive(self) except -1 nogil:
        cdef int i
        if self.marked and not self.is_access_record():
            return 0
        for i in range(self.count):
            self.cells[i] = self.take(i)
        self.fields.fill_named(self, self.cells)
        return 1

    cdef inline bint is_access_record(self) noexcept nogil:
        cdef Value kind = self.look(self.count + 1)
        if kind.kind != ABSENT:
            return kind.size >= self.prefix_size and memcmp(kind.data, self.prefix_text, self.prefix_size) == 0
        return self.look(self.count).kind != ABSENT
