# Stretches of text, and a builder of Arrow strings for the functions here, whose results are not yet values.

from libc.string cimport strlen


cdef struct Stretch:
    const uint8_t* start
    const uint8_t* end


cdef inline Stretch stretch_at(const ArrowView* view, Py_ssize_t row) noexcept nogil:
    return Stretch(view.heap + cell_start(view, row), view.heap + cell_start(view, row + 1))


cdef inline const uint8_t* stretch_find(Stretch text, uint8_t byte) noexcept nogil:
    """Where the byte first occurs, or else the end."""
    cdef const uint8_t* found = NULL
    if text.end > text.start:
        found = <const uint8_t*>memchr(text.start, byte, text.end - text.start)
    return found if found else text.end


cdef inline Stretch stretch_cut(Stretch* text, uint8_t byte) noexcept nogil:
    """Takes off what comes before the byte, and the byte."""
    cdef Stretch before = Stretch(text.start, stretch_find(text[0], byte))
    text.start = before.end + (before.end < text.end)
    return before


cdef inline bint stretch_starts(Stretch text, const char* word) noexcept nogil:
    while word[0] and text.start < text.end and text.start[0] == <uint8_t>word[0]:
        word += 1
        text.start += 1
    return not word[0]


cdef inline bint stretch_is(Stretch text, const char* word) noexcept nogil:
    return <size_t>(text.end - text.start) == strlen(word) and stretch_starts(text, word)


@cython.final
@cython.internal
cdef class TextBuilder:
    """Write a value to `heap`, then call `close`. Running out of memory shows only in `finish`."""

    cdef Buffer heap, offsets, validity
    cdef Py_ssize_t rows
    cdef bint failed

    def __cinit__(self, Py_ssize_t expected_bytes=0):
        cdef int32_t zero = 0
        self.failed = not (
            obtain_buffer(&self.heap, expected_bytes) and put(&self.offsets, &zero, 4) and reserve(&self.validity, 1)
        )

    def __dealloc__(self):
        release(&self.heap)
        release(&self.offsets)
        release(&self.validity)

    cdef inline void write(self, Stretch text) noexcept nogil:
        self.failed |= not put(&self.heap, text.start, text.end - text.start)

    cdef inline void close(self, bint has_value) noexcept nogil:
        cdef int32_t end = <int32_t>self.heap.size
        cdef uint8_t none = 0
        self.failed |= self.heap.size > INT32_MAX or not put(&self.offsets, &end, 4)
        if self.rows % 8 == 0:
            self.failed |= not put(&self.validity, &none, 1)
        if has_value and not self.failed:
            self.validity.data[self.rows >> 3] |= 1 << (self.rows & 7)
        self.rows += 1

    cdef object finish(self, type):
        if self.failed:
            raise MemoryError
        buffers = [
            give_to_arrow(&self.validity, self.validity.size),
            give_to_arrow(&self.offsets, self.offsets.size),
            give_to_arrow(&self.heap, self.heap.size),
        ]
        return pa.Array.from_buffers(type, self.rows, buffers)


cdef ArrowViews view_texts(array):
    if array.type != pa.utf8():
        raise TypeError(f"expected strings, and got {array.type}")
    return ArrowViews([array])
