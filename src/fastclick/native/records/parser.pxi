# The base of every parser: it compiles the plan, keeps the books of a block and builds plan.Parsed.
#
# A subclass overrides `tokenize`, which runs without the GIL and calls, for each whole record in order, one of
# add_record, add_malformed and add_ignored. A flat format names its fields once with `declare`, and for each
# record calls clear_slots and fills the Values that `slot` gives. JSON and XML add nodes to `tree` instead.

from fastclick.errors import InputError


cdef struct RecordFault:
    int32_t record
    const char* reason
    const uint8_t* start  # of the excerpt
    Py_ssize_t size


cdef int refuse_long_record() except -1 nogil:
    with gil:
        raise InputError(
            "a record is longer than the limit of 64 MiB; if it holds the real records, name them with --record"
        )


cdef int refuse_memory() except -1 nogil:
    with gil:
        raise MemoryError


cdef class RecordParser:
    cdef Tree tree
    cdef tuple selections
    cdef Rows* rows
    cdef int32_t selection_count
    cdef bint takes_all       # some selection's rest holds whatever the picks leave
    cdef int64_t offset       # of the block in the source
    cdef bint open_tail
    cdef const uint8_t* block
    cdef int32_t record_count
    cdef Buffer starts, ends  # of int64_t
    cdef Buffer malformed     # of RecordFault
    cdef Buffer ignored       # of int32_t
    cdef list contexts
    cdef set unused
    cdef bint unused_grew

    def __init__(self, plan):
        tree_setup(&self.tree)
        self.selections = tuple(plan.selections)
        self.rows = <Rows*>allocate(len(self.selections), sizeof(Rows))
        for selection in self.selections:
            self.selection_count += 1
            rows_setup(&self.tree, &self.rows[self.selection_count - 1], selection, plan.spelling)
            self.takes_all |= selection.rest and selection.each is None
        reclassify_names(&self.tree)
        self.contexts = [(0, b"")]
        self.unused = set()

    def __dealloc__(self):
        for index in range(self.selection_count):
            rows_release(&self.rows[index])
        free(self.rows)
        tree_release(&self.tree)
        release(&self.starts)
        release(&self.ends)
        release(&self.malformed)
        release(&self.ignored)

    def parse(self, const uint8_t[::1] block, bint final):
        cdef Py_ssize_t size = block.shape[0], consumed
        self.block = &block[0] if size else <const uint8_t*>b""
        self.tree.end = self.block + size
        self.tree.padded_end = self.block + max(size - SLACK, 0)
        self.open_tail = False
        with nogil:
            consumed = self.tokenize(self.block, size, final)
        if self.tree.out_of_memory:
            raise MemoryError
        if size - consumed > MAX_RECORD + STRETCH:  # a tokenizer may need to see a little past a record
            refuse_long_record()
        self.offset += consumed
        return self.finish_block(consumed)

    cdef Py_ssize_t tokenize(self, const uint8_t* data, Py_ssize_t size, bint final) except -1 nogil:
        """Adds the whole records at the start of the block, and returns the number of bytes consumed."""
        with gil:
            raise NotImplementedError

    # Setting up; these need the GIL

    @cython.final
    cdef int32_t declare(self, str name, bint listed=True) except -1:
        """A slot for a field of every record. Unless `listed`, it can be picked but is never in the rest."""
        cdef Tree* tree = &self.tree
        cdef int32_t slot
        tree.count = tree.slots_end
        slot = add_node(tree, 0, lasting_name(tree, name))
        if tree.out_of_memory:
            raise MemoryError
        tree.slots_end = tree.nodes[0].end = slot + 1
        memset(&tree.nodes[slot].value, 0, sizeof(Value))
        self.list_slot(slot, listed)
        forget_layout(&self.tree)
        if listed and not self.takes_all and tree.nodes[slot].field == NO_FIELD:
            self.note_unused(tree.nodes[slot].name)
        return slot

    @cython.final
    cdef void forget_slots(self, int32_t keep=0) noexcept:
        """Drops all slots but the first `keep`."""
        self.tree.count = self.tree.slots_end = self.tree.nodes[0].end = keep + 1
        forget_layout(&self.tree)

    @cython.final
    cdef bint wants(self, str name) except -1:
        """Whether some path has this name."""
        cdef int32_t number = lasting_name(&self.tree, name)
        return self.tree.names.entries[number].field != NO_FIELD

    @cython.final
    cdef int set_context(self, bytes context) except -1:
        """From the next record on, the bytes to put before a record to parse it alone."""
        if self.contexts[len(self.contexts) - 1][0] == self.record_count:
            self.contexts.pop()
        self.contexts.append((self.record_count, context))
        return 0

    # Filling slots

    @cython.final
    cdef inline Value* slot(self, int32_t slot) noexcept nogil:
        return &self.tree.nodes[slot].value

    @cython.final
    cdef inline void clear_slots(self) noexcept nogil:
        cdef Node* nodes = self.tree.nodes
        cdef int32_t slot
        for slot in range(1, self.tree.slots_end):
            nodes[slot].value.kind = ABSENT

    @cython.final
    cdef inline void list_slot(self, int32_t slot, bint listed) noexcept nogil:
        self.tree.nodes[slot].traits = 0 if listed else HIDDEN

    @cython.final
    cdef inline uint8_t* scratch(self, Py_ssize_t size) except NULL nogil:
        """Room for `size` bytes and SLACK more, which stays in place until the record has been added."""
        cdef uint8_t* space = scratch_space(&self.tree, size)
        if unlikely(space == NULL):
            refuse_memory()
        return space

    @cython.final
    cdef Py_ssize_t skip_bom(self, const uint8_t* data, Py_ssize_t size, bint final) noexcept nogil:
        """The size of the byte order mark that starts the source, or -1 if more bytes are needed to tell."""
        if self.offset or memcmp(data, b"\xef\xbb\xbf", min(size, 3)):
            return 0
        return 3 if size >= 3 else 0 if final else -1

    # Adding records

    @cython.final
    cdef inline int add_record(self, const uint8_t* start, const uint8_t* end) except -1 nogil:
        index_record(&self.tree)
        return self.add_indexed_record(start, end)

    @cython.final
    cdef int add_indexed_record(self, const uint8_t* start, const uint8_t* end) except -1 nogil:
        cdef Tree* tree = &self.tree
        cdef int64_t first_stamp = tree.stamp + STAMP_STEP
        cdef int32_t index, record = self.count_record(start, end)
        for index in range(self.selection_count):
            if self.rows[index].each.count:
                add_item_rows(tree, &self.rows[index], record)
            else:
                add_row(tree, &self.rows[index], 0, 0)
        if not self.takes_all:
            self.note_unused_fields(first_stamp)
        end_record(tree)
        return 0

    @cython.final
    cdef int add_malformed(self, const uint8_t* start, const uint8_t* end, const char* reason) except -1 nogil:
        """`reason` must outlive the call to `parse`."""
        return self.add_malformed_at(start, end, reason, start)

    @cython.final
    cdef int add_malformed_at(
        self, const uint8_t* start, const uint8_t* end, const char* reason, const uint8_t* at
    ) except -1 nogil:
        """The excerpt shows the record around `at`."""
        cdef RecordFault fault
        fault.record, fault.reason = self.add_rowless(start, end), reason
        fault.start = start + max(min(at, end) - start - FAULT_EXCERPT_BYTES // 2, 0)
        fault.size = end - fault.start
        keep(&self.tree, &self.malformed, &fault, sizeof(fault))
        return 0

    @cython.final
    cdef int refuse_damage(self, const uint8_t* start, const char* reason) except -1 nogil:
        """For a malformed record after which reading could only go on by a guess."""
        with gil:
            raise InputError(
                f"the record at byte {self.offset + (start - self.block):,} is damaged so that the next one cannot be"
                f" told from its own parts ({reason.decode('utf-8')}). Mend or delete it, and run the command again",
                excerpt_of(start, self.tree.end - start),
            )

    @cython.final
    cdef int add_ignored(self, const uint8_t* start, const uint8_t* end) except -1 nogil:
        cdef int32_t record = self.add_rowless(start, end)
        keep(&self.tree, &self.ignored, &record, sizeof(record))
        return 0

    @cython.final
    cdef int32_t add_rowless(self, const uint8_t* start, const uint8_t* end) except -1 nogil:
        cdef int32_t index, record = self.count_record(start, end)
        for index in range(self.selection_count):
            if not self.rows[index].each.count:
                add_empty_row(&self.rows[index])
        end_record(&self.tree)
        return record

    @cython.final
    cdef inline int32_t count_record(self, const uint8_t* start, const uint8_t* end) except -1 nogil:
        cdef int64_t first = start - self.block, last = end - self.block
        if unlikely(last - first > MAX_RECORD):
            refuse_long_record()
        if unlikely(self.tree.out_of_memory):
            refuse_memory()
        keep(&self.tree, &self.starts, &first, sizeof(first))
        keep(&self.tree, &self.ends, &last, sizeof(last))
        self.record_count += 1
        return self.record_count - 1

    @cython.final
    cdef inline void note_unused(self, int32_t name) noexcept nogil:
        if unlikely(not self.tree.names.entries[name].traits & UNUSED) and name < LASTING_NAMES:
            self.tree.names.entries[name].traits |= UNUSED
            self.unused_grew = True

    @cython.final
    cdef void note_unused_fields(self, int64_t first_stamp) noexcept nogil:
        cdef const Node* nodes = self.tree.nodes
        cdef int32_t index = 1
        if nodes[0].mark >= first_stamp and nodes[0].mark & USED_WHOLE:
            return
        while index < nodes[0].end:
            if nodes[index].mark < first_stamp and not nodes[index].traits & HIDDEN:
                self.note_unused(self.tree.names.entries[nodes[index].name].local)
            index = next_sibling(nodes, index)

    # Ending a block

    @cython.final
    cdef finish_block(self, Py_ssize_t consumed):
        contexts = self.contexts
        self.contexts = [(0, contexts[len(contexts) - 1][1])]
        self.record_count = 0
        return Parsed(
            consumed=consumed,
            starts=drain_numbers(&self.starts, np.int64),
            ends=drain_numbers(&self.ends, np.int64),
            selections=[finish_rows(&self.rows[index], selection) for index, selection in enumerate(self.selections)],
            malformed=self.drain_malformed(),
            ignored=drain_numbers(&self.ignored, np.int32),
            open_tail=self.open_tail,
            unused=self.unused_names(),
            contexts=contexts,
        )

    @cython.final
    cdef list drain_malformed(self):
        cdef const RecordFault* fault
        cdef size_t index
        faults = []
        for index in range(self.malformed.size // sizeof(RecordFault)):
            fault = <const RecordFault*>self.malformed.data + index
            faults.append(Fault(fault.record, "", fault.reason.decode("utf-8"), excerpt_of(fault.start, fault.size)))
        self.malformed.size = 0
        return faults

    @cython.final
    cdef set unused_names(self):
        cdef const Names* names = &self.tree.names
        cdef int32_t name
        for name in range(names.count if self.unused_grew else 0):
            if names.entries[name].traits & UNUSED:
                text = name_text(names, name)[:names.entries[name].size].decode("utf-8", "replace")
                self.unused.add(text.replace("\0", ""))
        self.unused_grew = False
        return set(self.unused)
