# Hands buffers to Arrow without copying, and takes them back for the next block. Fresh pages cost the kernel more
# to supply than they cost us to fill, and malloc returns large blocks to it at once.

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)

import pyarrow as pa

cdef enum:
    SPARE_COUNT = 64
    SPARE_BYTES = 6 << 20  # the columns of a block, and half as much again
    SPARE_SMALLEST = 32 << 10


cdef struct Spares:
    PyThread_type_lock lock
    Buffer[SPARE_COUNT] buffers  # oldest first
    int count
    Py_ssize_t total


cdef Spares spares
spares.lock = PyThread_allocate_lock()


cdef Buffer remove_spare(int index) noexcept nogil:
    cdef Buffer buffer = spares.buffers[index]
    spares.count -= 1
    spares.total -= buffer.capacity
    memmove(&spares.buffers[index], &spares.buffers[index + 1], (spares.count - index) * sizeof(Buffer))
    return buffer


cdef void keep_spare(Buffer buffer) noexcept nogil:
    if not SPARE_SMALLEST <= buffer.capacity <= SPARE_BYTES:
        free(buffer.data)
        return
    buffer.size = 0
    PyThread_acquire_lock(spares.lock, WAIT_LOCK)
    while spares.count == SPARE_COUNT or spares.total + buffer.capacity > SPARE_BYTES:
        free(remove_spare(0).data)
    spares.buffers[spares.count] = buffer
    spares.count += 1
    spares.total += buffer.capacity
    PyThread_release_lock(spares.lock)


cdef bint obtain_buffer(Buffer* buffer, Py_ssize_t expected) noexcept nogil:
    """Gives an empty buffer room for about `expected` bytes, from a spare one that fits if there is any."""
    cdef int i, best = -1
    cdef Py_ssize_t tightest = 2 * expected
    PyThread_acquire_lock(spares.lock, WAIT_LOCK)
    for i in range(spares.count):
        if expected + expected // 32 <= spares.buffers[i].capacity <= tightest:
            best, tightest = i, spares.buffers[i].capacity
    if best >= 0:
        buffer[0] = remove_spare(best)
    PyThread_release_lock(spares.lock)
    return best >= 0 or grow(buffer, expected + expected // 8)


@cython.final
@cython.internal
cdef class OwnedBuffer:
    cdef Buffer buffer

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.buffer.data, self.buffer.size, 1, flags)

    def __dealloc__(self):
        keep_spare(self.buffer)


cdef object give_to_arrow(Buffer* buffer, Py_ssize_t size):
    """The first `size` bytes as an Arrow buffer, which now owns the memory."""
    cdef OwnedBuffer owner = OwnedBuffer.__new__(OwnedBuffer)
    owner.buffer = buffer[0]
    owner.buffer.size = size
    memset(buffer, 0, sizeof(Buffer))
    return pa.py_buffer(owner)
