# Keys: hashing, ordering and numbering the rows of some columns. NULL equals NULL here, and sorts last.

cdef struct KeyRank:
    uint64_t prefix  # orders as the first column does, but may tie where that does not
    int64_t row


cdef inline uint64_t key_mix(uint64_t hash, uint64_t word) noexcept nogil:
    """Folds the halves of a wide product together, as wyhash does."""
    cdef uint128 product = <uint128>(hash ^ word) * 0x9E3779B97F4A7C15ULL
    return (<uint64_t>product ^ <uint64_t>(product >> 64)) + 0x2D358DCCAA6C78A5ULL


cdef inline uint64_t key_word(const uint8_t* p, Py_ssize_t size, const uint8_t* limit) noexcept nogil:
    """The first eight of `size` bytes, filled up with zeros. Bytes up to `limit` may be read."""
    cdef uint64_t word = 0
    if size >= 8:
        return load_word(p)
    if limit - p >= 8:
        return load_word(p) & ((1ULL << 8 * size) - 1)
    if size:
        memcpy(&word, p, size)
    return word


cdef inline const uint8_t* key_bytes(const ArrowView* view, Py_ssize_t row, Py_ssize_t* size) noexcept nogil:
    if view.layout == SIZED_CELLS:
        size[0] = cell_size(view, row)
        return view.heap + cell_start(view, row)
    size[0] = view.width
    return view.slots + row * view.width


cdef inline uint64_t key_number(const ArrowView* view, Py_ssize_t row) noexcept nogil:
    """An integer, float or bit, as bits in the same order. As on the server, -0 is 0, and NaN one value above all."""
    cdef uint64_t bits = 0
    cdef double number
    if view.layout == INTEGER_CELLS:
        return <uint64_t>integer_at(view.slots, view.width, row) ^ 1ULL << 63
    if view.layout == BIT_CELLS:
        return arrow_bit(view.slots, view.offset + row)
    number = ((<const double*>view.slots)[row] if view.width == 8 else (<const float*>view.slots)[row]) + 0.0
    if number != number:
        return ~0ULL
    memcpy(&bits, &number, 8)
    return ~bits if bits >> 63 else bits | 1ULL << 63


cdef inline bint has_key_number(const ArrowView* view) noexcept nogil:
    return view.layout in (INTEGER_CELLS, FLOAT_CELLS, BIT_CELLS)


cdef uint64_t hash_cell(uint64_t hash, const ArrowView* view, Py_ssize_t row) noexcept nogil:
    cdef const uint8_t* p
    cdef Py_ssize_t size = 0, i
    if cell_is_null(view, row):
        return key_mix(hash, 0x8BB84B93962EACC9ULL)
    if has_key_number(view):
        return key_mix(hash, key_number(view, row))
    if view.layout == LIST_CELLS:
        for i in range(cell_start(view, row), cell_start(view, row + 1)):
            hash = hash_cell(hash, view.element, i)
        return key_mix(hash, cell_size(view, row))
    p = key_bytes(view, row, &size)
    hash = key_mix(hash, size)
    for i in range(0, size - 8, 8):
        hash = key_mix(hash, load_word(p + i))
    return key_mix(hash, load_word(p + size - 8) if size >= 8 else key_word(p, size, view.heap_end if view.heap else p))


cdef int compare_cells(const ArrowView* view, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t a_size = 0, b_size = 0, i
    cdef const uint8_t* a_data
    cdef const uint8_t* b_data
    cdef int order = 0
    if cell_is_null(view, a) or cell_is_null(view, b):
        return <int>cell_is_null(view, a) - <int>cell_is_null(view, b)
    if has_key_number(view):
        return -1 if key_number(view, a) < key_number(view, b) else key_number(view, a) != key_number(view, b)
    if view.layout == DECIMAL_CELLS:
        return -1 if decimal_cell(view, a) < decimal_cell(view, b) else decimal_cell(view, a) != decimal_cell(view, b)
    if view.layout == LIST_CELLS:
        a_size, b_size = cell_size(view, a), cell_size(view, b)
        for i in range(min(a_size, b_size)):
            order = order or compare_cells(view.element, cell_start(view, a) + i, cell_start(view, b) + i)
    else:
        a_data, b_data = key_bytes(view, a, &a_size), key_bytes(view, b, &b_size)
        if a_size and b_size:
            order = memcmp(a_data, b_data, min(a_size, b_size))
    return order or <int>(a_size - b_size)


cdef inline int compare_keys(ArrowViews keys, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t i
    cdef int order
    for i in range(keys.count):
        order = compare_cells(&keys.views[i], a, b)
        if order:
            return order
    return 0


cdef object hash_rows(ArrowViews keys):
    result = np.empty(keys.rows, np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef Py_ssize_t row, i
    cdef uint64_t hash
    with nogil:
        for row in range(keys.rows):
            hash = 0x4B33A62ED433D4A3ULL
            for i in range(keys.count):
                hash = hash_cell(hash, &keys.views[i], row)
            hashes[row] = key_mix(hash, 0)
    return result


def hash_keys(columns):
    """A 64-bit hash of each row. It is for use within one run, and may change between versions."""
    return hash_rows(ArrowViews(columns))


cdef object empty_key_table(Py_ssize_t rows):
    """Open addressing, at most a quarter full while that is small, else half. Each entry is a row, or -1."""
    return np.full((4 if rows < 1 << 18 else 2) << (<object>rows).bit_length(), -1, np.int32)


def number_keys(columns):
    """Each row's group, in order of first appearance, and how many rows of that group came before it."""
    cdef ArrowViews keys = ArrowViews(columns)
    groups_array, occurrences_array = np.empty(keys.rows, np.int32), np.empty(keys.rows, np.int32)
    cdef const uint64_t[::1] hashes = hash_rows(keys)
    cdef int32_t[::1] groups = groups_array, occurrences = occurrences_array, table = empty_key_table(keys.rows)
    cdef Py_ssize_t mask = table.shape[0] - 1, row, at, count = 0
    cdef int32_t earlier
    with nogil:
        for row in range(keys.rows):
            at = hashes[row] & mask
            while table[at] >= 0 and (hashes[table[at]] != hashes[row] or compare_keys(keys, table[at], row)):
                at = (at + 1) & mask
            earlier, table[at] = table[at], row
            groups[row] = count if earlier < 0 else groups[earlier]
            occurrences[row] = 0 if earlier < 0 else occurrences[earlier] + 1
            count += earlier < 0
    return groups_array, occurrences_array


cdef inline Py_ssize_t hash_place(
    const int32_t* table, Py_ssize_t mask, const uint64_t* hashes, uint64_t hash
) noexcept nogil:
    cdef Py_ssize_t at = hash & mask
    while table[at] >= 0 and hashes[table[at]] != hash:
        at = (at + 1) & mask
    return at


def find_hashes(hashes, among):
    """Which of `hashes` occur in any of the arrays `among`."""
    result = np.zeros(len(hashes), np.bool_)
    if not len(hashes) or not len(among):
        return result
    cdef const uint64_t[::1] wanted = np.ascontiguousarray(hashes), others
    cdef int32_t[::1] table = empty_key_table(len(hashes)), firsts = np.empty(len(hashes), np.int32)
    cdef uint8_t[::1] found = result.view(np.uint8)
    cdef Py_ssize_t mask = table.shape[0] - 1, i, at
    others = np.concatenate(among)
    with nogil:
        for i in range(wanted.shape[0]):
            at = hash_place(&table[0], mask, &wanted[0], wanted[i])
            if table[at] < 0:
                table[at] = i
            firsts[i] = table[at]
        for i in range(others.shape[0]):
            at = hash_place(&table[0], mask, &wanted[0], others[i])
            if table[at] >= 0:
                found[table[at]] = True
        for i in range(wanted.shape[0]):
            found[i] = found[firsts[i]]
    return result


cdef Py_ssize_t shared_key_prefix(const ArrowView* view, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t shared = 0, size = 0, row
    cdef const uint8_t* first = key_bytes(view, 0, &shared)
    cdef const uint8_t* other
    for row in range(1, rows):
        other = key_bytes(view, row, &size)
        shared = min(shared, size)
        if shared and memcmp(first, other, shared):
            shared = 0
            while first[shared] == other[shared]:
                shared += 1
    return shared


cdef void rank_rows(const ArrowView* view, KeyRank* ranks, Py_ssize_t rows) noexcept nogil:
    cdef bint bytewise = view.layout in (SIZED_CELLS, FIXED_CELLS)
    cdef Py_ssize_t shared = shared_key_prefix(view, rows) if bytewise else 0, size = 0, row
    cdef const uint8_t* p
    cdef int128 number
    for row in range(rows):
        ranks[row] = KeyRank(0, row)
        if cell_is_null(view, row):
            ranks[row].prefix = ~0ULL
        elif bytewise:
            p = key_bytes(view, row, &size) + shared
            ranks[row].prefix = swap64(key_word(p, size - shared, view.heap_end if view.heap else p))
        elif view.layout == DECIMAL_CELLS:
            number = min(max(decimal_cell(view, row), <int128>-INT64_MAX), <int128>INT64_MAX)
            ranks[row].prefix = <uint64_t>number ^ 1ULL << 63
        elif has_key_number(view):
            ranks[row].prefix = key_number(view, row)


cdef KeyRank* sort_by_prefix(KeyRank* ranks, KeyRank* spare, Py_ssize_t rows) noexcept nogil:
    """A radix sort that skips the bytes in which no two differ. Returns whichever array ends up sorted."""
    cdef int32_t[256] places
    cdef uint64_t varying = 0
    cdef Py_ssize_t i
    cdef int shift, byte, total
    for i in range(rows):
        varying |= ranks[i].prefix ^ ranks[0].prefix
    for shift in range(0, 64, 8):
        if varying >> shift & 0xFF == 0:
            continue
        memset(places, 0, sizeof(places))
        for i in range(rows):
            places[ranks[i].prefix >> shift & 0xFF] += 1
        total = 0
        for byte in range(256):
            places[byte], total = total, total + places[byte]
        for i in range(rows):
            byte = ranks[i].prefix >> shift & 0xFF
            spare[places[byte]] = ranks[i]
            places[byte] += 1
        ranks, spare = spare, ranks
    return ranks


cdef void sort_ties(ArrowViews keys, int32_t* order, int32_t* spare, Py_ssize_t count) noexcept nogil:
    """A merge sort by the whole key."""
    cdef Py_ssize_t half = count // 2, left = 0, right = half
    if count < 2:
        return
    sort_ties(keys, order, spare, half)
    sort_ties(keys, order + half, spare, count - half)
    if compare_keys(keys, order[half - 1], order[half]) <= 0:
        return
    memcpy(spare, order, half * sizeof(int32_t))
    while left < half:
        if right < count and compare_keys(keys, order[right], spare[left]) < 0:
            order[left + right - half] = order[right]
            right += 1
        else:
            order[left + right - half] = spare[left]
            left += 1


cdef bint sort_rows(ArrowViews keys, int32_t* order) noexcept nogil:
    """`order` starts as 0, 1, 2... False when memory has run out."""
    cdef Py_ssize_t rows = keys.rows, row = 1, start = 0
    cdef Buffer memory = Buffer(NULL, 0, 0)
    cdef KeyRank* first
    cdef KeyRank* ranks
    while row < rows and compare_keys(keys, row - 1, row) <= 0:
        row += 1
    if row >= rows:
        return True
    if not obtain_buffer(&memory, 2 * rows * sizeof(KeyRank)):
        return False
    first = <KeyRank*>memory.data
    rank_rows(&keys.views[0], first, rows)
    ranks = sort_by_prefix(first, first + rows, rows)
    for row in range(rows):
        order[row] = ranks[row].row
        if row + 1 == rows or ranks[row + 1].prefix != ranks[row].prefix:
            if row > start:
                sort_ties(keys, order + start, <int32_t*>(first + rows if ranks == first else first), row + 1 - start)
            start = row + 1
    keep_spare(memory)
    return True


def sort_keys(columns):
    """The rows in key order: text by its bytes, numbers and times by value. Equal keys keep their order."""
    cdef ArrowViews keys = ArrowViews(columns)
    result = np.arange(keys.rows, dtype=np.int32)
    cdef int32_t[::1] order = result
    cdef bint done
    with nogil:
        done = sort_rows(keys, &order[0])
    if not done:
        raise MemoryError
    return result
