# Reads Arrow arrays without the GIL, through Arrow's C data interface.

from cpython.pycapsule cimport PyCapsule_GetPointer

import numpy as np


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void* release
    void* private_data


cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const uint8_t** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void* release
    void* private_data


cdef inline bint arrow_bit(const uint8_t* bits, int64_t index) noexcept nogil:
    return bits[index >> 3] >> (index & 7) & 1


@cython.final
@cython.internal
cdef class Exported:
    """Keeps an array's structures, and so its memory, alive."""

    cdef tuple capsules
    cdef const ArrowSchema* schema
    cdef const ArrowArray* array

    def __cinit__(self, array):
        self.capsules = array.__arrow_c_array__()
        self.schema = <ArrowSchema*>PyCapsule_GetPointer(self.capsules[0], b"arrow_schema")
        self.array = <ArrowArray*>PyCapsule_GetPointer(self.capsules[1], b"arrow_array")


cdef enum Layout:
    INTEGER_CELLS  # also dates and timestamps
    FLOAT_CELLS
    DECIMAL_CELLS
    BIT_CELLS
    FIXED_CELLS
    SIZED_CELLS
    LIST_CELLS


cdef struct ArrowView:
    # An array in one of the forms that the column builders make.
    Layout layout
    int width  # of a slot
    const uint8_t* slots  # from the first row, except for bits
    const uint8_t* heap
    const uint8_t* heap_end
    const uint8_t* validity  # NULL if no row is
    int64_t offset  # of the first row's bits
    ArrowView* element


cdef Layout layout_of(type) except *:
    if type == pa.utf8() or type == pa.binary():
        return SIZED_CELLS
    if pa.types.is_signed_integer(type) or pa.types.is_timestamp(type) or pa.types.is_date(type):
        return INTEGER_CELLS
    if type == pa.float64() or type == pa.float32():
        return FLOAT_CELLS
    if pa.types.is_decimal128(type):
        return DECIMAL_CELLS
    if pa.types.is_boolean(type):
        return BIT_CELLS
    if pa.types.is_fixed_size_binary(type):
        return FIXED_CELLS
    if pa.types.is_list(type):
        return LIST_CELLS
    raise TypeError(f"no column is held as Arrow's {type}")


cdef int view_array(ArrowView* view, const ArrowArray* array, type) except -1:
    view.layout = layout_of(type)
    view.width = 4 if view.layout >= SIZED_CELLS else type.bit_width // 8
    view.slots = array.buffers[1] + array.offset * view.width
    view.validity = array.buffers[0] if array.null_count else NULL
    view.offset = array.offset
    if view.layout == SIZED_CELLS and array.length:
        view.heap = array.buffers[2]
        view.heap_end = view.heap + (<const int32_t*>view.slots)[array.length]
    elif view.layout == LIST_CELLS:
        if pa.types.is_list(type.value_type):
            raise TypeError(f"no column is held as Arrow's {type}")
        view_array(view.element, array.children[0], type.value_type)
    return 0


@cython.final
@cython.internal
cdef class ArrowViews:
    """Columns of equal length."""

    cdef list exported
    cdef ArrowView* views
    cdef Py_ssize_t count, rows

    def __cinit__(self, columns):
        cdef Py_ssize_t i
        self.exported = [Exported(column) for column in columns]
        self.count = len(columns)
        self.rows = len(columns[0]) if self.count else 0
        self.views = <ArrowView*>calloc(2 * self.count + 1, sizeof(ArrowView))
        if self.views == NULL:
            raise MemoryError
        for i, column in enumerate(columns):
            if len(column) != self.rows or self.rows > INT32_MAX:
                raise ValueError("the columns must have one length, below 2 ** 31")
            self.views[i].element = &self.views[self.count + i]
            view_array(&self.views[i], (<Exported>self.exported[i]).array, column.type)

    def __dealloc__(self):
        free(self.views)


cdef inline bint cell_is_null(const ArrowView* view, Py_ssize_t row) noexcept nogil:
    return view.validity != NULL and not arrow_bit(view.validity, view.offset + row)


cdef inline int64_t integer_at(const uint8_t* slots, int width, Py_ssize_t row) noexcept nogil:
    if width == 8:
        return (<const int64_t*>slots)[row]
    if width == 4:
        return (<const int32_t*>slots)[row]
    return (<const int16_t*>slots)[row] if width == 2 else (<const int8_t*>slots)[row]


cdef inline int128 decimal_cell(const ArrowView* view, Py_ssize_t row) noexcept nogil:
    cdef int128 number = 0
    memcpy(&number, view.slots + 16 * row, 16)  # Arrow promises only eight bytes of alignment
    return number


cdef inline int32_t cell_start(const ArrowView* view, Py_ssize_t row) noexcept nogil:
    return (<const int32_t*>view.slots)[row]


cdef inline int32_t cell_size(const ArrowView* view, Py_ssize_t row) noexcept nogil:
    return cell_start(view, row + 1) - cell_start(view, row)


cdef inline void fetch_onward(const void* slot, const uint8_t* text) noexcept nogil:
    """For reading many columns row by row, which is more streams than the processor foresees by itself."""
    prefetch(<const uint8_t*>slot + 192)
    if text:
        prefetch(text + 384)
        prefetch(text + 448)
