# The column builders over values that are in Arrow already, or in Python: constants, defaults, expressions and
# Arrow sources.

from fastclick.plan import Fault, Selected

cdef enum:
    CONVERT_EXCERPT = 80  # bytes


cdef struct CellFault:
    int64_t row
    int code
    int size
    uint8_t[CONVERT_EXCERPT] excerpt


cdef object strings_to_arrow(texts):
    """Unlike pyarrow.array, this imports no pandas, and takes lone surrogates: each becomes a byte to scrub."""
    cdef Py_ssize_t count = len(texts)
    encoded = [re.sub("[\ud800-\udfff]", "\udcff", text or "").encode(errors="surrogateescape") for text in texts]
    offsets = np.cumsum([0] + [len(text) for text in encoded], dtype=np.int64)
    validity = np.packbits(np.array([text is not None for text in texts], np.bool_), bitorder="little")
    buffers = [pa.py_buffer(part) for part in (validity, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_utf8(), count, buffers)


cdef bint write_uuid(Buffer* buffer, const uint8_t* data) noexcept nogil:
    cdef int i
    for i in range(0, 16, 2):
        if not (put(buffer, b"-", 4 <= i <= 10) and put_hex(buffer, data + i, 2)):
            return False
    return True


@cython.final
@cython.internal
cdef class Conversion:
    cdef Exported source
    cdef Column column
    cdef Buffer nested
    cdef Buffer faults  # of CellFault
    cdef bint from_uuid  # sixteen bytes are how a uuid column is held
    cdef bint rescue
    cdef Py_ssize_t rescued

    def __cinit__(self, array, pick, spelling):
        self.source = Exported(array)
        if not can_read_cells(self.source.schema):
            raise UsageError(f"{pick.name} has the Arrow type {array.type}, which cannot be loaded; cast it first")
        column_setup(&self.column, pick, spelling)
        self.from_uuid = <bytes>self.source.schema.format == b"w:16" and self.column.form != AS_BYTEA
        self.rescue = pick.rescue

    def __dealloc__(self):
        column_release(&self.column)
        release(&self.nested)
        release(&self.faults)

    cdef bint record_fault(self, int64_t row, int code, const Value* value) noexcept nogil:
        cdef CellFault fault
        if self.rescue:
            self.rescued += 1
            return True
        fault.row, fault.code, fault.size = row, code, min(value.size, CONVERT_EXCERPT)
        if value.kind == INSTANT:
            fault.size = write_instant(fault.excerpt, value)
        else:
            memcpy(fault.excerpt, value.data, fault.size)
        return put(&self.faults, &fault, sizeof(CellFault))

    cdef bint append_all(self) noexcept nogil:
        cdef uint8_t[CELL_TEXT] text
        cdef Value value
        cdef int64_t row
        cdef int code
        for row in range(self.source.array.length):
            self.nested.size = 0
            if not read_cell(&value, text, &self.nested, self.source.schema, self.source.array, row):
                return False
            if self.from_uuid and value.kind == STRING:
                if not write_uuid(&self.nested, value.data):
                    return False
                value = Value(self.nested.data, 36, STRING, CLEAN | PADDED | QUOTED, 0)
            code = column_append(&self.column, &value)
            if code and not self.record_fault(row, code, &value):
                return False
        return True

    cdef object run(self, str name):
        cdef const CellFault* fault
        cdef Py_ssize_t i, scrubbed
        cdef bint done
        self.column.last_rows = self.source.array.length
        with nogil:
            done = self.append_all()
        if not done:
            raise MemoryError
        faults = []
        for i in range(self.faults.size // <Py_ssize_t>sizeof(CellFault)):
            fault = <CellFault*>self.faults.data + i
            excerpt = (<const char*>&fault.excerpt[0])[:fault.size].decode("utf-8", "replace").replace("\0", "")
            faults.append(Fault(fault.row, name, fault_reason(&self.column, fault.code), excerpt))
        scrubbed = self.column.scrubbed
        return Selected([column_finish(&self.column)], None, faults, scrubbed, self.rescued)


cdef bint needs_no_conversion(array, type) except -1:
    """Whether the array is in the column's form, and every value of that form is one that the column can hold."""
    return type.kind in ("int2", "int4", "int8", "float4", "float8", "bool", "uuid", "bytea") and (
        array.type == arrow_type(type)
    )


def convert(array, pick, spelling):
    """An Arrow array, or a sequence of strings and None, as a column of the pick's type."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    elif not isinstance(array, pa.Array):
        array = strings_to_arrow(array)
    if needs_no_conversion(array, pick.type):
        return Selected([array], None, [], 0, 0)
    return Conversion(array, pick, spelling).run(pick.name)
