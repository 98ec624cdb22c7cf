# Runs a Python function once per distinct value.

import threading

cdef enum:
    MEMO_SLOTS = 1 << 16  # emptied when half full
    MEMO_BYTES = 3 << 20


cdef struct MemoSlot:
    uint32_t check  # the hash's upper half, made odd; 0 in a free slot
    int32_t offset  # of the value in the heap, where its result follows it
    int32_t size
    int32_t result_size  # -1 for None


@cython.final
cdef class Memo:
    """Maps strings through a function from bytes to bytes or None, and remembers a bounded number of results."""

    cdef object function, type, lock
    cdef MemoSlot* slots
    cdef Buffer heap
    cdef Py_ssize_t count

    def __cinit__(self, function, type):
        self.function, self.type, self.lock = function, type, threading.Lock()
        self.slots = <MemoSlot*>allocate(MEMO_SLOTS, sizeof(MemoSlot))

    def __dealloc__(self):
        free(self.slots)
        release(&self.heap)

    def map(self, array):
        cdef ArrowViews texts = view_texts(array)
        cdef TextBuilder results = TextBuilder()
        cdef const MemoSlot* slot
        cdef const uint8_t* result
        cdef Py_ssize_t row
        # The GIL stays held: taking it back at each miss would cost more than all the hits.
        with self.lock:
            for row in range(texts.rows):
                slot = NULL
                if not cell_is_null(texts.views, row):
                    slot = self.look_up(texts.views, row)
                if slot and slot.result_size > 0:
                    result = self.heap.data + slot.offset + slot.size
                    results.write(Stretch(result, result + slot.result_size))
                results.close(slot and slot.result_size >= 0)
        return results.finish(self.type)

    cdef const MemoSlot* look_up(self, const ArrowView* view, Py_ssize_t row) except NULL:
        cdef Stretch text = stretch_at(view, row)
        cdef int32_t size = text.end - text.start
        cdef uint64_t hash = hash_cell(NAME_SEED, view, row)
        cdef uint32_t check = hash >> 32 | 1
        cdef Py_ssize_t at = hash % MEMO_SLOTS
        cdef MemoSlot* slot
        if self.count > MEMO_SLOTS // 2 or self.heap.size > MEMO_BYTES:
            memset(self.slots, 0, MEMO_SLOTS * sizeof(MemoSlot))
            self.count = self.heap.size = 0
        while self.slots[at].check:
            slot = &self.slots[at]
            if slot.check == check and slot.size == size and not memcmp(self.heap.data + slot.offset, text.start, size):
                return slot
            at = (at + 1) % MEMO_SLOTS
        self.remember(&self.slots[at], check, (<const char*>text.start)[:size])
        return &self.slots[at]

    cdef int remember(self, MemoSlot* slot, uint32_t check, bytes value) except -1:
        cdef bytes result = self.function(value)
        cdef bytes both = value + (result or b"")
        cdef int32_t offset = self.heap.size
        if not put(&self.heap, <const char*>both, len(both)):
            raise MemoryError
        slot[0] = MemoSlot(check, offset, len(value), -1 if result is None else len(result))
        self.count += 1
        return 0
