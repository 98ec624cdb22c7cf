# Arrow columns as lines of CSV or of JSON, for files.

cdef enum CellStyle:
    CSV_CELL
    CSV_GUARDED  # a text that a spreadsheet would run as a formula gets an apostrophe before it
    JSON_CELL
    JSON_AS_IS   # a text that is JSON already

cdef dict CELL_STYLES = {"csv": CSV_CELL, "guarded": CSV_GUARDED, "json": JSON_CELL, "as is": JSON_AS_IS}


cdef struct StyledColumn:
    const ArrowSchema* schema
    const ArrowArray* array
    const uint8_t* before
    Py_ssize_t before_size
    CellStyle style
    const int32_t* offsets  # of a column of text that is to be quoted, from its first row; else NULL
    int32_t padded_end      # a text that ends before this has SLACK bytes after it


cdef bint is_negative_number(const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* mark = after_digits(p + 1, end)
    if p[0] != c'-' or mark == p + 1:
        return False
    return mark == end or mark[0] in b".," and mark + 1 < end and after_digits(mark + 1, end) == end


cdef inline bint is_formula(const uint8_t* p, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* first = after_spaces(p, end)
    return p < end and p[0] in b"\t\r\n" or first < end and first[0] in b"=+@-" and not is_negative_number(p, end)


cdef bint put_csv_text(Buffer* out, const uint8_t* p, const uint8_t* end, bint guarded) noexcept nogil:
    cdef const uint8_t* quote
    if not put(out, b"\"'", 1 + (guarded and is_formula(p, end))):
        return False
    while p < end:
        quote = <const uint8_t*>memchr(p, c'"', end - p)
        if quote == NULL:
            break
        if not (put(out, p, quote + 1 - p) and put(out, b'"', 1)):
            return False
        p = quote + 1
    return put(out, p, end - p) and put(out, b'"', 1)


cdef bint put_on_one_line(Buffer* out, const Value* value) noexcept nogil:
    """In JSON, a line break can only be white space."""
    cdef Py_ssize_t i
    if not put(out, value.data, value.size):
        return False
    for i in range(out.size - value.size, out.size):
        if out.data[i] == c'\n' or out.data[i] == c'\r':
            out.data[i] = c' '
    return True


cdef inline bint put_plain_text(Buffer* out, const StyledColumn* column, int64_t row) noexcept nogil:
    """Takes only the usual text, which CSV and JSON both just put in quotes."""
    cdef int32_t start = column.offsets[row], size = column.offsets[row + 1] - start
    cdef const uint8_t* text = column.array.buffers[2] + start
    cdef const uint8_t* validity = column.array.buffers[0]
    fetch_onward(&column.offsets[row], text)
    if validity and not arrow_bit(validity, column.array.offset + row):
        return False
    if start + size >= column.padded_end or column.style == CSV_GUARDED and is_formula(text, text + size):
        return False
    if not (reserve(out, size + 2) and copy_unescaped(out.data + out.size + 1, text, size)):
        return False
    out.data[out.size] = out.data[out.size + size + 1] = c'"'
    out.size += size + 2
    return True


cdef inline bint put_styled(Buffer* out, const StyledColumn* column, int64_t row) noexcept nogil:
    cdef uint8_t[CELL_TEXT] text
    cdef Value value
    if not (put(out, column.before, 1) if column.before_size == 1 else put(out, column.before, column.before_size)):
        return False
    if column.offsets and put_plain_text(out, column, row):
        return True
    if column.style == JSON_CELL:
        return put_cell(out, column.schema, column.array, row, False)
    if not read_cell(&value, text, out, column.schema, column.array, row):
        return False
    if column.style == JSON_AS_IS:
        return put(out, b"null", 4) if value.kind == ABSENT else put_on_one_line(out, &value)
    if value.kind == INSTANT:
        return put_csv_text(out, text, &text[write_instant(text, &value)], False)
    if value.kind == STRING:
        return put_csv_text(out, value.data, value.data + value.size, column.style == CSV_GUARDED)
    return put(out, value.data, value.size)


def text_rows(columns, list befores, styles, bytes ending):
    """Each row as its cells, each after its bytes from `befores`, and then `ending`.

    Only the style "json" takes nested values and bytes.
    """
    cdef list exported = [Exported(column) for column in columns]
    cdef StyledColumn* styled = <StyledColumn*>calloc(len(exported) + 1, sizeof(StyledColumn))
    cdef OwnedBuffer lines = OwnedBuffer.__new__(OwnedBuffer)
    cdef Py_ssize_t count = len(exported), rows = min([len(column) for column in columns], default=0), row, i
    cdef Py_ssize_t ending_size = len(ending)
    cdef const char* ending_text = ending
    cdef Exported source
    cdef bytes before
    cdef bint done = styled != NULL and obtain_buffer(&lines.buffer, 2 * sum([column.nbytes for column in columns]))
    try:
        if not done:
            raise MemoryError
        for i, (source, before, style) in enumerate(zip(exported, befores, styles, strict=True)):
            if not can_read_cells(source.schema):
                raise TypeError(f"Arrow's {columns[i].type} has no text")
            styled[i] = StyledColumn(source.schema, source.array, before, len(before), CELL_STYLES[style], NULL, 0)
            if columns[i].type == pa.utf8() and styled[i].style != JSON_AS_IS and columns[i].null_count < rows:
                styled[i].offsets = <const int32_t*>source.array.buffers[1] + source.array.offset
                styled[i].padded_end = styled[i].offsets[rows] - SLACK
        with nogil:
            for row in range(rows):
                for i in range(count):
                    done = done and put_styled(&lines.buffer, &styled[i], row)
                done = done and put(&lines.buffer, ending_text, ending_size)
        if not done:
            raise MemoryError
    finally:
        free(styled)
    return memoryview(lines)
