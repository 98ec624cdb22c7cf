# Chosen rows of some columns as bytes, and back, for a temporary file of this process.
#
# A pack is its number of rows, and then for each column: a byte a row that is 0 for NULL, a slot a row (a byte for a
# bit, a size for a text), and for texts their total size and the texts themselves. Nothing is aligned.


cdef inline int32_t load_int(const uint8_t* p) noexcept nogil:
    cdef int32_t number = 0
    memcpy(&number, p, 4)
    return number


cdef inline void store_int(uint8_t* p, int32_t number) noexcept nogil:
    memcpy(p, &number, 4)


cdef bint pack_texts(Buffer* pack, const ArrowView* view, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef uint8_t* out = pack.data + pack.size
    cdef const uint8_t* text
    cdef Py_ssize_t i, size, total = 0
    for i in range(count):
        size = cell_size(view, rows[i])
        prefetch(view.heap + cell_start(view, rows[i]))
        store_int(out + 4 * i, size)
        total += size
    store_int(out + 4 * count, total)
    pack.size += 4 * count + 4
    if not reserve(pack, total):
        return False
    out = pack.data + pack.size
    pack.size += total
    for i in range(count if total else 0):
        text, size = view.heap + cell_start(view, rows[i]), cell_size(view, rows[i])
        if size <= 32 and view.heap_end - text >= 32:
            memcpy(out, text, 32)
        else:
            memcpy(out, text, size)
        out += size
    return True


cdef bint pack_column(Buffer* pack, const ArrowView* view, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, width = max(view.width, 1)
    cdef uint8_t* out
    if not reserve(pack, count * (1 + width) + 4):
        return False
    out = pack.data + pack.size
    for i in range(count):
        out[i] = not cell_is_null(view, rows[i])
    out += count
    pack.size += count
    if view.layout == SIZED_CELLS:
        return pack_texts(pack, view, rows, count)
    for i in range(count):
        if view.layout == BIT_CELLS:
            out[i] = arrow_bit(view.slots, view.offset + rows[i])
        elif width == 8:
            memcpy(out + 8 * i, view.slots + 8 * <Py_ssize_t>rows[i], 8)
        else:
            memcpy(out + width * i, view.slots + width * rows[i], width)
    pack.size += count * width
    return True


def pack_rows(columns, const int32_t[::1] rows, const int64_t[::1] counts):
    """Packs of `counts` of the `rows` each, one after another, and the size of each. No rows make no pack."""
    cdef ArrowViews views = ArrowViews(columns)
    cdef OwnedBuffer packs = OwnedBuffer.__new__(OwnedBuffer)
    cdef Buffer* out = &packs.buffer
    cdef Py_ssize_t i, column, before, first = 0
    sizes_array = np.zeros(counts.shape[0], np.int64)
    cdef int64_t[::1] sizes = sizes_array
    if any([views.views[i].layout == LIST_CELLS for i in range(views.count)]):
        raise TypeError("a list cannot be packed")
    if np.min(counts, initial=0) < 0 or np.sum(counts) != rows.shape[0]:
        raise ValueError("the counts do not add up to the rows")
    if rows.shape[0] and not 0 <= np.min(rows) <= np.max(rows) < views.rows:
        raise IndexError("there is no such row")
    cdef bint done = obtain_buffer(out, sum([each.nbytes for each in columns]) * rows.shape[0] // max(views.rows, 1))
    with nogil:
        for i in range(counts.shape[0]):
            if done and counts[i]:
                before = out.size
                done = reserve(out, 4)
                if done:
                    store_int(out.data + before, counts[i])
                    out.size += 4
                for column in range(views.count):
                    done = done and pack_column(out, &views.views[column], &rows[first], counts[i])
                first += counts[i]
                sizes[i] = out.size - before
    if not done:
        raise MemoryError
    return memoryview(packs), sizes_array


cdef struct PackCursor:
    const uint8_t* at
    const uint8_t* end
    Py_ssize_t rows


cdef struct Unpacked:
    Buffer validity, slots, heap
    Py_ssize_t nulls


cdef Py_ssize_t packed_text_size(const PackCursor* packs, Py_ssize_t count, int width, bint sized) noexcept nogil:
    """The size of the next column's texts in all the packs; -1 if a pack ends before that column does."""
    cdef Py_ssize_t i, fixed, size, total = 0
    for i in range(count):
        fixed = packs[i].rows * (1 + width) + 4 * sized
        if packs[i].end - packs[i].at < fixed:
            return -1
        size = <uint32_t>load_int(packs[i].at + fixed - 4) if sized else 0
        if packs[i].end - packs[i].at < fixed + size:
            return -1
        total += size
    return total


cdef bint unpack_column(Unpacked* column, PackCursor* packs, Py_ssize_t count, int width, bint sized) noexcept nogil:
    """False if the texts' sizes do not add up."""
    cdef int32_t* offsets = <int32_t*>column.slots.data
    cdef Py_ssize_t i, rows = 0, size
    cdef uint64_t end = 0
    cdef PackCursor* pack
    for i in range(count):
        pack = &packs[i]
        memcpy(column.validity.data + rows, pack.at, pack.rows)
        memcpy(column.slots.data + (rows + sized) * width, pack.at + pack.rows, pack.rows * width)
        pack.at += pack.rows * (1 + width)
        rows += pack.rows
        if sized:
            size = <uint32_t>load_int(pack.at)
            put(&column.heap, pack.at + 4, size)
            pack.at += 4 + size
    for i in range(rows):
        column.nulls += not column.validity.data[i]
    pack_bits(column.validity.data, rows)
    if sized:
        offsets[0] = 0
        for i in range(1, rows + 1):
            end += <uint32_t>offsets[i]
            offsets[i] = <int32_t>end
    return end == <uint64_t>column.heap.size


cdef object next_unpacked(PackCursor* packs, Py_ssize_t count, Py_ssize_t rows, type):
    cdef Layout layout = layout_of(type)
    cdef bint sized = layout == SIZED_CELLS, whole
    cdef int width = 4 if sized else max(type.bit_width // 8, 1)
    cdef Py_ssize_t text_size = packed_text_size(packs, count, width, sized)
    cdef Unpacked column
    memset(&column, 0, sizeof(column))
    if not 0 <= text_size <= INT32_MAX:
        raise ValueError("a pack is damaged")
    try:
        if not (grow(&column.validity, rows) and obtain_buffer(&column.slots, (rows + 1) * width)
                and (not sized or obtain_buffer(&column.heap, text_size + 1))):
            raise MemoryError
        with nogil:
            whole = unpack_column(&column, packs, count, width, sized)
        if not whole:
            raise ValueError("a pack is damaged")
        if layout == BIT_CELLS:
            pack_bits(column.slots.data, rows)
        buffers = [
            give_to_arrow(&column.validity, (rows + 7) // 8) if column.nulls else None,
            give_to_arrow(&column.slots, (rows + 7) // 8 if layout == BIT_CELLS else (rows + sized) * width),
        ]
        if sized:
            buffers.append(give_to_arrow(&column.heap, text_size))
        return pa.Array.from_buffers(type, rows, buffers, column.nulls)
    finally:
        release(&column.validity)
        release(&column.slots)
        release(&column.heap)


def unpack_rows(list packs, types):
    """The rows of all the packs, which are bytes, in order."""
    cdef PackCursor* cursors = <PackCursor*>calloc(len(packs) + 1, sizeof(PackCursor))
    cdef Py_ssize_t i, rows = 0
    cdef bytes pack
    cdef const uint8_t* start
    if cursors == NULL:
        raise MemoryError
    try:
        for i, pack in enumerate(packs):
            if len(pack) < 4:
                raise ValueError("a pack is damaged")
            start = pack
            cursors[i] = PackCursor(start + 4, start + len(pack), <uint32_t>load_int(start))
            rows += cursors[i].rows
        return [next_unpacked(cursors, len(packs), rows, type) for type in types]
    finally:
        free(cursors)
